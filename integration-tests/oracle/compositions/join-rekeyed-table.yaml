application: join-rekeyed-table
sources:
  clicks: {stream: clicks}
  users: {table: users}
pipelines:
  latest:
    from: clicks
    steps:
      - select_key: value.ref
      - to_table: {store: latest}
  result:
    from: users
    steps:
      - join:
          with: latest
          type: outer
          value: {left: left.id, right: right.id}
    to: out
