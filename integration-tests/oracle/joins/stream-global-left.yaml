application: stream-global-left
sources:
  clicks: {stream: clicks}
  sites: {global_table: sites}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: sites
          type: left
          foreign_key: value.ref
          value: {left: left.id, right: right.id}
    to: out
