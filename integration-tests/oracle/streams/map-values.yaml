application: map-values
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - map_values: {id: value.id, twice: value.n * 2, from: {key: key}}
    to: out
