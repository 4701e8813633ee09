application: stream-stream-inner-lopsided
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
          window: {before: 2ms, after: 9ms, grace: 0ms}
          value: {left: left.id, right: right.id}
    to: out
