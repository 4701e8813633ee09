application: stream-table-left-grace
sources:
  clicks: {stream: clicks}
  users: {table: users, versioned: 20ms}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: users
          type: left
          store: waiting
          grace: 8ms
          value: {left: left.id, right: right.id}
    to: out
