application: select-key
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
    to: out
