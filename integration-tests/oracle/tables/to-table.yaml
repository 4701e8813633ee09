application: to-table
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - to_table: {store: latest}
    to: out
