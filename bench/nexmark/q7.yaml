# The highest bid of each 10 s.
sources:
  bids: {stream: $bids}
pipelines:
  highest:
    from: bids
    steps:
      - group_by: 0
      - aggregate:
          store: highest
          window: {tumbling: 10s, grace: 4s}
          emit: final
          fields:
            bid: arg_max(value, [value.price, -value.date_time])
      - to_stream
      - map:
          key: "NULL"
          value:
            auction: value.bid.auction
            bidder: value.bid.bidder
            price: value.bid.price
            date_time: value.bid.date_time
            extra: value.bid.extra
    to: $output
