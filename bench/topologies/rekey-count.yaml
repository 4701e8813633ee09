sources:
  bids: {stream: $bids}
pipelines:
  per-bidder:
    from: bids
    steps:
      - group_by: value.bidder
      - count: {store: counts}
    to: {topic: $output, value_format: long}
