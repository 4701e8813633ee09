# The average winning price in each category.
sources:
  auctions: {stream: $auctions}
  bids: {stream: $bids}
pipelines:
  by-id:
    from: auctions
    steps:
      - map: {key: value.id, value: {opens: value.date_time, expires: value.expires, category: value.category}}
      - to_table: {store: auctions}
  averages:
    from: bids
    steps:
      - map: {key: value.auction, value: value.price}
      - join: {with: by-id, store: bids, value: {price: left, auction: right}}
      - filter: timestamp BETWEEN value.auction.opens AND value.auction.expires
      - group_by_key
      - aggregate: {store: winning, fields: {category: max(value.auction.category), price: max(value.price)}}
      - group_by: value.category
      - aggregate: {store: averages, fields: {average: sum(value.price) // count(*)}}
    to: $output
