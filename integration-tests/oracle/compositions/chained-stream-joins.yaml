application: chained-stream-joins
sources:
  clicks: {stream: clicks}
  users: {table: users}
  sites: {global_table: sites}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: users
          value: {id: left.id, ref: right.ref}
      - join:
          with: sites
          type: left
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
