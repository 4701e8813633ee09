application: versioned-filter
sources:
  users: {table: users, versioned: 20ms}
pipelines:
  result:
    from: users
    steps:
      - filter: value.n > 3
    to: out
