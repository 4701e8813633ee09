application: sliding-reduce
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - reduce:
          store: totals
          window: {sliding: 10ms, grace: 5ms}
          add: {id: "concat(acc.id, ' ', value.id)", n: acc.n + value.n}
    to: out
