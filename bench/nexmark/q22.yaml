# The directories of each bid's URL.
sources:
  bids: {stream: $bids}
pipelines:
  split:
    from: bids
    steps:
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: value.price
          channel: value.channel
          dir1: split_part(value.url, '/', 4)
          dir2: split_part(value.url, '/', 5)
          dir3: split_part(value.url, '/', 6)
    to: $output
