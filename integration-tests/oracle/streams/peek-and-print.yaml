application: peek-and-print
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - peek: value.id
      - print
    to: out
