application: aggregate-to-null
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
          add: CASE WHEN value.n > 2 THEN concat(acc, ' ', value.id) END
    to: out
