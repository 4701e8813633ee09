application: count-least-recently-used
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, in_memory: true, max_entries: 2}
      - to_stream
    to: out
