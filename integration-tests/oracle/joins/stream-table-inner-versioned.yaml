application: stream-table-inner-versioned
sources:
  clicks: {stream: clicks}
  users: {table: users, versioned: 20ms}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: users
          value: {left: left.id, right: right.id}
    to: out
