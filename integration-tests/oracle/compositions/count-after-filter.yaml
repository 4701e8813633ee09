application: count-after-filter
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - filter: value.n > 3
      - group_by: value.ref
      - count: {store: counts}
    to: out
