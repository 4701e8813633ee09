application: flat-map-values
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - flat_map_values: value.tags
    to: out
