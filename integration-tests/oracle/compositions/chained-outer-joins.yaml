application: chained-outer-joins
sources:
  users: {table: users}
  teams: {table: teams}
  sites: {table: sites}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          type: outer
          value: {left: left.id, right: right.id}
      - join:
          with: sites
          type: outer
          value: {left: left, right: right.id}
    to: out
