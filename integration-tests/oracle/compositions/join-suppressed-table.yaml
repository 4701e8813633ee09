application: join-suppressed-table
sources:
  clicks: {stream: clicks}
  users: {table: users}
pipelines:
  calm:
    from: users
    steps:
      - suppress: {store: held, until: 10ms}
  result:
    from: clicks
    steps:
      - join:
          with: calm
          type: left
          value: {left: left.id, right: right.id}
    to: out
