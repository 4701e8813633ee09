application: final-window-after-left-join
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: views
          type: left
          store: pairs
          window: {before: 4ms, after: 4ms, grace: 0ms}
          value: {left: left.id, right: right.id}
      - group_by_key
      - count: {store: counts, window: {tumbling: 10ms, grace: 8ms}, emit: final}
    to: out
