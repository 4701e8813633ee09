application: table
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    to: out
