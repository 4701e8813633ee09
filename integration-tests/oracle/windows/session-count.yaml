application: session-count
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {session: 5ms, grace: 0ms}}
    to: out
