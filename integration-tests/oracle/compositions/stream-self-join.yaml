application: stream-self-join
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: clicks
          store: pairs
          window: {before: 5ms, after: 5ms, grace: 5ms}
          value: {left: left.id, right: right.id}
    to: out
