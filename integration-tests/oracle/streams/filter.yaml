application: filter
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - filter: value.n > 3
    to: out
