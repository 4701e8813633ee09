application: stream-table-left-versioned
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
          value: {left: left.id, right: right.id}
    to: out
