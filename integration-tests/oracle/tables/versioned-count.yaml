application: versioned-count
sources:
  users: {table: users, versioned: 20ms}
pipelines:
  result:
    from: users
    steps:
      - group_by: value.ref
      - count: {store: counts}
    to: out
