application: tumbling-rekeyed
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - group_by: value.ref
      - count:
          store: counts
          window: {tumbling: 10ms, grace: 0ms}
          retention: 1h
          emit: final
    to: out
