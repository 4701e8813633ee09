sources:
  bids: {stream: $bids}
pipelines:
  large:
    from: bids
    steps:
      - filter: value.price > 10000
      - map_values: {auction: value.auction, bidder: value.bidder, cents: value.price * 91}
    to: $output
