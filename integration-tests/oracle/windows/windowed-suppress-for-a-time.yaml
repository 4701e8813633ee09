application: windowed-suppress-for-a-time
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {session: 5ms, grace: 5ms}}
      - suppress: {store: held, until: 8ms}
    to: out
