application: two-paths-one-topic
sources:
  clicks: {stream: clicks}
pipelines:
  tags:
    from: clicks
    steps:
      - flat_map_values: value.tags
  small:
    from: tags
    to: out
  capital:
    from: tags
    steps:
      - map_values: upper(value)
    to: out
