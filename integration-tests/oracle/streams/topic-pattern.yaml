application: topic-pattern
sources:
  events: {stream: {pattern: 'clicks-.*'}}
pipelines:
  result:
    from: events
    steps:
      - map_values: value.id
    to: out
