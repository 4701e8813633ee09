application: versioned-table
sources:
  users: {table: users, versioned: 20ms}
pipelines:
  result:
    from: users
    to: out
