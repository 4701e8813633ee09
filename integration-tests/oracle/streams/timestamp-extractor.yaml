application: timestamp-extractor
on_error: skip # Kafka Streams drops a record whose time is before 1970.
sources:
  clicks: {stream: clicks, timestamp: value.at}
pipelines:
  result:
    from: clicks
    steps:
      - map_values: value.id
    to: out
