application: window-after-join
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: views
          store: pairs
          window: {before: 5ms, after: 5ms, grace: 5ms}
          value: {left: left.id, right: right.id}
      - group_by_key
      - count: {store: counts, window: {tumbling: 10ms, grace: 5ms}}
    to: out
