application: join-derived-table
sources:
  clicks: {stream: clicks}
  users: {table: users}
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
