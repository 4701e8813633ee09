application: suppress-for-a-time
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - suppress: {store: held, until: 10ms}
    to: out
