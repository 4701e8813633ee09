application: foreign-key-to-filtered-table
sources:
  users: {table: users}
  teams: {table: teams}
pipelines:
  high:
    from: teams
    steps:
      - filter: value.n > 3
  result:
    from: users
    steps:
      - join:
          with: high
          type: left
          store: members
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
