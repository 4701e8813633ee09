application: table-self-join
sources:
  users: {table: users}
pipelines:
  high:
    from: users
    steps:
      - filter: value.n > 3
  result:
    from: users
    steps:
      - join:
          with: high
          type: left
          value: {left: left.id, right: right.id}
    to: out
