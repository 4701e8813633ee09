application: table-count-by-key
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - group_by_key
      - count: {store: counts}
    to: out
