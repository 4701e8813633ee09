# Each bid with its auction, in one category.
sources:
  auctions: {stream: $auctions}
  bids: {stream: $bids}
pipelines:
  chosen:
    from: auctions
    steps:
      - filter: value.category = 10
      - select_key: value.id
  expanded:
    from: bids
    steps:
      - select_key: value.auction
      - join:
          with: chosen
          store: pairs
          window: {before: 1d, after: 1d}
          value: >-
            struct_insert(left, item_name := right.item_name, description := right.description,
              initial_bid := right.initial_bid, reserve := right.reserve, auction_time := right.date_time,
              expires := right.expires, seller := right.seller, category := right.category,
              auction_extra := right.extra)
    to: $output
