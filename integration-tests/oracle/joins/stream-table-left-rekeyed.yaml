application: stream-table-left-rekeyed
sources:
  clicks: {stream: clicks}
  users: {table: users}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
      - join:
          with: users
          type: left
          store: by-ref
          value: {left: left.id, right: right.id}
    to: out
