application: table-table-left
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          type: left
          value: {left: left.id, right: right.id}
    to: out
