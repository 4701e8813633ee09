application: text-formats
sources:
  texts: {stream: texts, key_format: bytes, value_format: string}
pipelines:
  result:
    from: texts
    steps:
      - map: {key: upper(value), value: key}
    to: {topic: out, value_format: bytes}
