application: count-after-foreign-key-join
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: teams
          store: members
          foreign_key: value.ref
          value: {ref: right.ref}
      - group_by: value.ref
      - count: {store: counts}
    to: out
