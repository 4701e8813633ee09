application: stream-global-by-key
sources:
  clicks: {stream: clicks}
  sites: {global_table: sites}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: sites
    to: out
