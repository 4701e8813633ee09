application: table-count
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - group_by: value.ref
      - count: {store: counts}
    to: out
