application: stream-table-foreign-key
sources:
  clicks: {stream: clicks}
  users: {table: users}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: users
          type: left
          store: by-ref
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
