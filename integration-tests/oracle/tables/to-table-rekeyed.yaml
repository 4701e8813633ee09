application: to-table-rekeyed
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
      - to_table: {store: latest, in_memory: true}
      - filter: value.n > 3
    to: out
