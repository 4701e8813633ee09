application: table-map-values
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - map_values: {id: value.id, key: key}
    to: out
