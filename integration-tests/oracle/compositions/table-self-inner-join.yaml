application: table-self-inner-join
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: users
          value: {left: left.id, right: right.id}
    to: out
