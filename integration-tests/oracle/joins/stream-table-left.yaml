application: stream-table-left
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
          value: {left: left.id, right: right.id}
    to: out
