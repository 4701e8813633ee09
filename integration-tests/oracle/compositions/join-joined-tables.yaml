application: join-joined-tables
sources:
  clicks: {stream: clicks}
  users: {table: users}
  teams: {table: teams}
pipelines:
  both:
    from: users
    steps:
      - join:
          with: teams
          value: {left: left.id, right: right.id}
  result:
    from: clicks
    steps:
      - join:
          with: both
          type: left
          value: {left: left.id, right: right}
    to: out
