# yaml-language-server: $schema=topology.schema.json
application: orders
sources:
  orders: {stream: orders}
pipelines:
  totals:
    from: orders
    steps:
      - filter: value.status = 'paid'
      - group_by: value.customer
      - aggregate:
          store: totals
          fields:
            orders: count(*)
            cents: sum(value.cents)
    to: customer-totals
