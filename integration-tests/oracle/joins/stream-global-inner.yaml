application: stream-global-inner
sources:
  clicks: {stream: clicks}
  sites: {global_table: sites}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: sites
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
