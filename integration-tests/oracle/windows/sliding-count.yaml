application: sliding-count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {sliding: 10ms, grace: 0ms}}
    to: out
