application: join-derived-versioned-table
sources:
  clicks: {stream: clicks}
  users: {table: users, versioned: 20ms}
pipelines:
  high:
    from: users
    steps:
      - filter: value.n > 3
      - map_values: {id: upper(value.id)}
  result:
    from: clicks
    steps:
      - join:
          with: high
          type: left
          value: {left: left.id, right: right.id}
    to: out
