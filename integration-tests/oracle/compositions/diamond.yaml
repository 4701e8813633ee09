application: diamond
sources:
  clicks: {stream: clicks}
pipelines:
  high:
    from: clicks
    steps:
      - filter: value.n > 3
      - map_values: {high: value.id}
  all:
    from: clicks
    steps:
      - map_values: {all: value.id}
  result:
    from: [all, high]
    to: out
