application: table-map-then-filter
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - map_values: value.ref
      - filter: value <> 'a'
    to: out
