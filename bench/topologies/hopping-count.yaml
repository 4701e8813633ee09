sources:
  bids: {stream: $bids}
pipelines:
  per-auction:
    from: bids
    steps:
      - group_by_key
      - count: {store: counts, window: {hopping: 10s, advance: 2s, grace: 0s}}
    to: {topic: $output, value_format: long}
