application: suppress-max-bytes
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - suppress: {store: held, until: 20ms, max_bytes: 1}
    to: out
