application: number-formats
sources:
  numbers: {stream: numbers, key_format: long, value_format: int}
pipelines:
  result:
    from: numbers
    steps:
      - map: {key: value, value: key / 4}
    to: {topic: out, key_format: int, value_format: double}
