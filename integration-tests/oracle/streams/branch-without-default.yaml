application: branch-without-default
sources:
  clicks: {stream: clicks}
pipelines:
  split:
    from: clicks
    steps:
      - branch: [{name: high, when: value.n > 6}, {name: even, when: value.n % 2 = 0}]
  highs:
    from: high
    to: high
  evens:
    from: even
    to: even
