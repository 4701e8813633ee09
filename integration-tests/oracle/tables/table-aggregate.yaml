# The result spells out the order of additions and subtractions.
application: table-aggregate
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - group_by: value.ref
      - aggregate:
          store: trails
          init: "'>'"
          add: concat(acc, ' ', value.id)
          subtract: concat(acc, ' -', value.id)
    to: out
