topology: orders.sql
cases:
  - name: only paid orders count
    input:
      - {topic: orders, value: {customer: c1, cents: 100, status: paid}}
      - {topic: orders, value: {customer: c1, cents: 900, status: cancelled}}
      - {topic: orders, value: {customer: c1, cents: 20, status: paid}}
    output:
      - {topic: customer-totals, key: c1, value: {ORDERS: 1, CENTS: 100}}
      - {topic: customer-totals, key: c1, value: {ORDERS: 2, CENTS: 120}}
