application: stream-self-outer-join
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: clicks
          type: outer
          store: pairs
          window: {before: 2ms, after: 6ms, grace: 0ms}
          value: {left: left.id, right: right.id}
    to: out
