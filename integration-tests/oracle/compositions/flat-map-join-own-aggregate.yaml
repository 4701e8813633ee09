application: flat-map-join-own-aggregate
sources:
  clicks: {stream: clicks}
pipelines:
  tags:
    from: clicks
    steps:
      - flat_map_values: value.tags
  counted:
    from: tags
    steps:
      - group_by_key
      - count: {store: counts}
  result:
    from: tags
    steps:
      - join:
          with: counted
          type: left
    to: out
