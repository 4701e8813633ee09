application: table-aggregate-fields
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - group_by: value.ref
      - aggregate:
          store: totals
          fields:
            rows: count(*)
            high: count(*) FILTER (WHERE value.n > 5)
            total: sum(value.n)
    to: out
