application: hopping-count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {hopping: 10ms, advance: 4ms, grace: 0ms}}
    to: out
