application: count-of-sessions
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: sessions, window: {session: 5ms, grace: 5ms}}
      - group_by: key
      - count: {store: sessions-by-key}
    to: out
