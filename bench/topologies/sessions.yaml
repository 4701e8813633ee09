sources:
  bids: {stream: $bids}
pipelines:
  per-bidder:
    from: bids
    steps:
      - group_by_key
      - count: {store: visits, window: {session: 2s, grace: 0s}}
    to: {topic: $output, value_format: long}
