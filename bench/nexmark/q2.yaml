# Selection: the bids on some auctions.
sources:
  bids: {stream: $bids}
pipelines:
  selected:
    from: bids
    steps:
      - filter: value.auction % 123 = 0
      - map_values: {auction: value.auction, price: value.price}
    to: $output
