application: branch-then-join
sources:
  clicks: {stream: clicks}
pipelines:
  split:
    from: clicks
    steps:
      - branch: [{name: high, when: value.n > 4}, {name: low}]
  result:
    from: high
    steps:
      - join:
          with: low
          type: outer
          store: pairs
          window: {before: 6ms, after: 3ms, grace: 2ms}
          value: {left: left.id, right: right.id}
    to: out
