application: hopping-suppress
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: trails
          window: {hopping: 10ms, advance: 4ms, grace: 5ms}
          init: "'>'"
          add: concat(acc, ' ', value.id)
      - suppress: {store: held, until: window_closes}
    to: out
