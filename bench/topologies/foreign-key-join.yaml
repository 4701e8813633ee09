sources:
  people: {table: $people}
  auctions: {table: $auctions}
pipelines:
  listings:
    from: auctions
    steps:
      - join:
          with: people
          foreign_key: value.seller
          store: listings
          value: {item: left.item_name, reserve: left.reserve, name: right.name, city: right.city}
    to: $output
