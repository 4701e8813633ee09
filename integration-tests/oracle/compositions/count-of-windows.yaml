application: count-of-windows
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - count: {store: counts, window: {hopping: 10ms, advance: 5ms, grace: 5ms}}
      - group_by: key
      - reduce:
          store: totals
          add: acc + value
          subtract: acc - value
    to: out
