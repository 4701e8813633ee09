application: window-bounds
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {hopping: 10ms, advance: 5ms, grace: 0ms}}
      - to_stream
      - map: {key: key, value: {start: window.start, end: window.end, count: value}}
    to: out
