application: aggregate
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: trails
          init: "'>'"
          add: concat(acc, ' ', value.id)
    to: out
