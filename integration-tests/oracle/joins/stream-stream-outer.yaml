application: stream-stream-outer
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: views
          type: outer
          store: pairs
          window: {before: 5ms, after: 5ms, grace: 5ms}
          value: {left: left.id, right: right.id}
    to: out
