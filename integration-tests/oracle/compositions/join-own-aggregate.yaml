application: join-own-aggregate
sources:
  clicks: {stream: clicks}
pipelines:
  counted:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts}
  result:
    from: clicks
    steps:
      - join:
          with: counted
          value: {id: left.id, count: right}
    to: out
