application: table-filter-not
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - filter_not: value.n > 3
    to: out
