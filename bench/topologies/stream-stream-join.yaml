sources:
  auctions: {stream: $auctions}
  bids: {stream: $bids}
pipelines:
  offers:
    from: bids
    steps:
      - map_values: {bidder: value.bidder, price: value.price}
  early-bids:
    from: auctions
    steps:
      - map_values: {item_name: value.item_name, reserve: value.reserve}
      - join:
          with: offers
          store: pairs
          window: {before: 1s, after: 5s, grace: 20s}
          value: {item: left.item_name, reserve: left.reserve, bidder: right.bidder, price: right.price}
    to: $output
