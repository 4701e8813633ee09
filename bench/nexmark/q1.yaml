# Currency conversion.
sources:
  bids: {stream: $bids}
pipelines:
  in-euros:
    from: bids
    steps:
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: 0.908 * value.price
          date_time: value.date_time
          extra: value.extra
    to: $output
