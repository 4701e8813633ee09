application: count-after-table-join
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          value: {ref: right.ref}
      - group_by: value.ref
      - count: {store: counts}
    to: out
