application: reduce-to-null
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - reduce:
          store: totals
          add: CASE WHEN value.n > acc.n THEN value END
    to: out
