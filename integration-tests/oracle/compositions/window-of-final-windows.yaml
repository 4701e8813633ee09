application: window-of-final-windows
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {tumbling: 5ms, grace: 0ms}, emit: final}
      - to_stream
      - map: {key: "'all'", value: {id: "concat(key, value)"}}
      - group_by_key
      - aggregate:
          store: trails
          window: {tumbling: 20ms, grace: 5ms}
          init: "'>'"
          add: concat(acc, ' ', value.id)
    to: out
