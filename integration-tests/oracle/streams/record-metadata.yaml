application: record-metadata
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - map_values:
          trace: headers['trace']
          timestamp: timestamp
          topic: topic
          partition: partition
          offset: offset
    to: out
