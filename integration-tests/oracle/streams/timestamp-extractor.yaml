application: timestamp-extractor
sources:
  clicks: {stream: clicks, timestamp: value.at}
pipelines:
  result:
    from: clicks
    steps:
      - map_values: value.id
    to: out
