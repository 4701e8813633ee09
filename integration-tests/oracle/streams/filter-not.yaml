application: filter-not
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - filter_not: value.n > 3
    to: out
