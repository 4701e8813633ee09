application: table-table-left-versioned
sources:
  users: {table: users, versioned: 20ms}
  teams: {table: teams, versioned: 20ms}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          type: left
          value: {left: left.id, right: right.id}
    to: out
