application: topic-list
sources:
  events: {stream: [clicks, views]}
pipelines:
  result:
    from: events
    steps:
      - map_values: {id: value.id, topic: topic}
    to: out
