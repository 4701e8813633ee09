application: chained-foreign-key-joins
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
          store: members
          foreign_key: value.ref
          value: {id: left.id, ref: right.ref}
      - join:
          with: sites
          type: left
          store: residents
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
