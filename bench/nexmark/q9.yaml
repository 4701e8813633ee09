# Winning bids: each auction with its highest bid.
sources:
  auctions: {stream: $auctions}
  bids: {stream: $bids}
pipelines:
  by-id:
    from: auctions
    steps:
      - map: {key: value.id, value: "struct_omit(value, 'id')"}
      - to_table: {store: auctions}
  winners:
    from: bids
    steps:
      - map:
          key: value.auction
          value: {bidder: value.bidder, price: value.price, extra: value.extra}
      - join: {with: by-id, store: bids, value: {bid: left, opens: right.date_time, expires: right.expires}}
      - filter: timestamp BETWEEN value.opens AND value.expires
      - group_by_key
      - aggregate:
          store: winners
          fields:
            bid: arg_max([value.bid, timestamp], [value.bid.price, -timestamp])
      - join:
          with: by-id
          value: >-
            struct_insert(right, bidder := left.bid[1].bidder, price := left.bid[1].price,
              bid_time := left.bid[2], bid_extra := left.bid[1].extra)
    to: $output
