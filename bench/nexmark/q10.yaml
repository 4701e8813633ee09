# The log of bids, with the day and minute by which files would be partitioned.
sources:
  bids: {stream: $bids}
pipelines:
  logged:
    from: bids
    steps:
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: value.price
          date_time: value.date_time
          extra: value.extra
          day: strftime(timestamp, '%Y-%m-%d')
          minute: strftime(timestamp, '%H:%M')
    to: $output
