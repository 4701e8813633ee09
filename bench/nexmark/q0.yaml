# Pass through.
sources:
  bids: {stream: $bids}
pipelines:
  passed:
    from: bids
    steps:
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: value.price
          date_time: value.date_time
          extra: value.extra
    to: $output
