# A join with a side input that does not change.
sources:
  bids: {stream: $bids}
  labels: {global_table: $labels}
pipelines:
  labelled:
    from: bids
    steps:
      - join:
          with: labels
          foreign_key: value.auction % 10000
          value:
            auction: left.auction
            bidder: left.bidder
            price: left.price
            date_time: left.date_time
            label: right
    to: $output
