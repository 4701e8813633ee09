application: stream-table-inner
sources:
  clicks: {stream: clicks}
  users: {table: users}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: users
          value: {left: left.id, right: right.id}
    to: out
