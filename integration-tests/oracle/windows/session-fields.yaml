application: session-fields
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by_key
      - aggregate:
          store: totals
          window: {session: 5ms, grace: 20ms}
          fields:
            records: count(*)
            refs: count(value.ref)
            kinds: count(DISTINCT value.ref)
            total: sum(value.n)
            high: sum(value.n) FILTER (WHERE value.n > 5)
            least: min(value.n)
            most: max(value.n)
            mean: avg(value.n)
            first: first(value.ref)
            last: last(value.ref)
            ids: list(value.id)
    to: out
