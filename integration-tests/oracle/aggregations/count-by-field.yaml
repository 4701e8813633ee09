application: count-by-field
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by: value.ref
      - count: {store: counts, in_memory: true}
    to: out
