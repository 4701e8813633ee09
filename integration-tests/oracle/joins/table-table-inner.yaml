application: table-table-inner
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          value: {left: left.id, right: right.id}
    to: out
