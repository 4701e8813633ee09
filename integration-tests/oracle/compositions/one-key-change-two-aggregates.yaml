application: one-key-change-two-aggregates
sources:
  clicks: {stream: clicks}
pipelines:
  by-ref:
    from: clicks
    steps:
      - select_key: value.ref
  counted:
    from: by-ref
    steps:
      - group_by_key
      - count: {store: counts}
    to: counted
  result:
    from: by-ref
    steps:
      - filter: value.n > 3
      - group_by_key
      - aggregate:
          store: trails
          window: {tumbling: 10ms, grace: 5ms}
          init: "'>'"
          add: concat(acc, ' ', value.id)
    to: out
