application: stream-stream-left-lopsided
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
          window: {before: 2ms, after: 9ms, grace: 0ms}
          value: {left: left.id, right: right.id}
    to: out
