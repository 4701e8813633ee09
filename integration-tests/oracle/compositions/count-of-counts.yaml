application: count-of-counts
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts}
      - group_by: concat('rest-', value % 3)
      - count: {store: keys-by-rest}
    to: out
