application: suppress-max-records
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - suppress: {store: held, until: 20ms, max_records: 2}
    to: out
