application: cogroup-sliding
sources:
  clicks: {stream: clicks}
  views: {stream: views}
pipelines:
  clicked:
    from: clicks
    steps:
      - group_by_key
  viewed:
    from: views
    steps:
      - group_by_key
  result:
    from: [clicked, viewed]
    steps:
      - cogroup:
          store: trails
          window: {sliding: 10ms, grace: 5ms}
          init: "'>'"
          add:
            clicked: concat(acc, ' +', value.id)
            viewed: concat(acc, ' *', value.id)
    to: out
