application: word-count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - flat_map_values: value.tags
      - group_by: value
      - count: {store: counts}
    to: out
