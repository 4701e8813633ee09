application: join-windowed-aggregates
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  clicked:
    from: clicks
    steps:
      - group_by_key
      - count: {store: click-counts, retention: 1h, window: {tumbling: 20ms, grace: 5ms}}
  viewed:
    from: views
    steps:
      - group_by_key
      - count: {store: view-counts, retention: 1h, window: {tumbling: 20ms, grace: 5ms}}
  result:
    from: clicked
    steps:
      - join:
          with: viewed
          type: left
    to: out
