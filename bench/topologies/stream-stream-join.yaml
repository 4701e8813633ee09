sources:
  events: {stream: $events}
pipelines:
  offers:
    from: events
    steps:
      - filter: value.item_name IS NULL
      - map_values: {bidder: value.bidder, price: value.price}
  early-bids:
    from: events
    steps:
      - filter: value.item_name IS NOT NULL
      - map_values: {item_name: value.item_name, reserve: value.reserve}
      - join:
          with: offers
          store: pairs
          window: {before: 1s, after: 5s, grace: 20s}
          value: {item: left.item_name, reserve: left.reserve, bidder: right.bidder, price: right.price}
    to: $output
