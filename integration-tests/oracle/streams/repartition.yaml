application: repartition
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    steps:
      - select_key: value.ref
      - repartition: {name: by-ref}
    to: out
