application: stream-stream-rekeyed
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
      - join:
          with: views
          type: left
          store: pairs
          window: {before: 8ms, after: 0ms, grace: 3ms}
    to: out
