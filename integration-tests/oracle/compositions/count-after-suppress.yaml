application: count-after-suppress
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - suppress: {store: held, until: 10ms}
      - group_by: value.ref
      - count: {store: counts}
    to: out
