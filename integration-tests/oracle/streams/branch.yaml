application: branch
sources:
  clicks: {stream: clicks}
pipelines:
  split:
    from: clicks
    steps:
      - branch: [{name: high, when: value.n > 6}, {name: middle, when: value.n > 2}, {name: rest}]
  highs:
    from: high
    to: high
  middles:
    from: middle
    to: middle
  others:
    from: rest
    to: rest
