application: foreign-key-self-join
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - join:
          with: users
          store: managers
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
