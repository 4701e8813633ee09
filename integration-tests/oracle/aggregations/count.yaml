application: count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts}
    to: {topic: out, value_format: long}
