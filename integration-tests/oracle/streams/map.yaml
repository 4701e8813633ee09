application: map
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - map: {key: value.ref, value: {was: key, id: value.id}}
    to: out
