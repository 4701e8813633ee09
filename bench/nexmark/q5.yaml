# Hot items: the auction with the most bids in the last 10 s, every 2 s.
sources:
  bids: {stream: $bids}
pipelines:
  hottest:
    from: bids
    steps:
      - group_by: value.auction
      - count: {store: counts, window: {hopping: 10s, advance: 2s, grace: 4s}, emit: final}
      - map_values: {auction: key, bids: value}
      - group_by: window.start
      - aggregate: {store: hottest, fields: {auction: "arg_max(value.auction, value.bids)", bids: max(value.bids)}}
    to: $output
