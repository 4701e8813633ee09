application: tumbling-final
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: trails
          window: {tumbling: 10ms, grace: 5ms}
          emit: final
          init: "'>'"
          add: concat(acc, ' ', value.id)
    to: out
