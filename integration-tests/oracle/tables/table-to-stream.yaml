# In Kafka Streams, tombstones reach the mapping.
application: table-to-stream
sources:
  users: {table: users}
pipelines:
  result:
    from: users
    steps:
      - to_stream
      - map_values: {id: value.id}
    to: out
