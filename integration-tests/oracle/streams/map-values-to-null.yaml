application: map-values-to-null
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - map_values: value.ref
    to: out
