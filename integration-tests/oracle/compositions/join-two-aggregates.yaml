application: join-two-aggregates
sources:
  clicks: {stream: clicks}
pipelines:
  counted:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts}
  trailed:
    from: clicks
    steps:
      - filter: value.n > 3
      - group_by_key
      - aggregate:
          store: trails
          init: "'>'"
          add: concat(acc, ' ', value.id)
  result:
    from: counted
    steps:
      - join:
          with: trailed
          type: outer
    to: out
