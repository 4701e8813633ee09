sources:
  people: {table: $people}
  bids: {stream: $bids}
pipelines:
  named:
    from: bids
    steps:
      - join:
          with: people
          value: {auction: left.auction, price: left.price, name: right.name, city: right.city}
    to: $output
