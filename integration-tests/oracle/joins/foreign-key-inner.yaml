application: foreign-key-inner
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
          value: {left: left.id, right: right.id}
    to: out
