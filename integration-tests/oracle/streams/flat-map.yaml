application: flat-map
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - flat_map: {each: value.tags, key: item, value: {was: key, id: value.id}}
    to: out
