application: table-table-outer
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          type: outer
          value: {left: left.id, right: right.id}
    to: out
