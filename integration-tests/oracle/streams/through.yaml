application: through
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
      - through: by-ref
      - map_values: value.id
    to: out
