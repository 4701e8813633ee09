application: table-reduce
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - map_values: {ref: value.ref, n: value.n}
      - group_by: value.ref
      - reduce:
          store: totals
          add: {n: acc.n + value.n}
          subtract: {n: acc.n - value.n}
      - map_values: value.n
    to: out
