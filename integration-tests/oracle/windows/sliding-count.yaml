application: sliding-count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {sliding: 10ms}}
    to: out
