application: session-grace
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: trails
          window: {session: 5ms, grace: 5ms}
          init: "'>'"
          add: concat(acc, ' ', value.id)
          merge: concat('(', left, '|', right, ')')
    to: out
