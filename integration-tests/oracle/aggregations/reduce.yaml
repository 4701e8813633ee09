application: reduce
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - reduce:
          store: totals
          add: {id: "concat(acc.id, ' ', value.id)", n: acc.n + value.n}
    to: out
