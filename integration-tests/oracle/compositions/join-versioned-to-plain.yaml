application: join-versioned-to-plain
sources:
  users: {table: users, versioned: 20ms}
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
