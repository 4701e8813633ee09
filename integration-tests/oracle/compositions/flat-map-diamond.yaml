application: flat-map-diamond
sources:
  clicks: {stream: clicks}
pipelines:
  tags:
    from: clicks
    steps:
      - flat_map_values: value.tags
  small:
    from: tags
    steps:
      - map_values: {id: value}
  capital:
    from: tags
    steps:
      - map_values: {id: upper(value)}
  result:
    from: [small, capital]
    steps:
      - group_by_key
      - aggregate:
          store: trails
          init: "'>'"
          add: concat(acc, ' ', value.id)
    to: out
