application: merge
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  result:
    from: [clicks, views]
    to: out
