application: suppress-after-filter
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {tumbling: 20ms, grace: 5ms}}
      - filter: value % 2 = 1
      - suppress: {store: held, until: window_closes}
    to: out
