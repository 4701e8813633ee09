application: sliding-suppress
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: trails
          window: {sliding: 10ms, grace: 5ms}
          init: "'>'"
          add: concat(acc, ' ', value.id)
      - suppress: {store: held, until: window_closes}
    to: out
