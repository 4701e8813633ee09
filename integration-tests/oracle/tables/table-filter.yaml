application: table-filter
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - filter: value.n > 3
    to: out
