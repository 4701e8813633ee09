# Each bidder's last bid on each auction.
sources:
  bids: {stream: $bids}
pipelines:
  latest:
    from: bids
    steps:
      - group_by: {auction: value.auction, bidder: value.bidder}
      - aggregate:
          store: latest
          fields:
            bid: arg_max(struct_omit(value, 'auction', 'bidder'), timestamp)
      - map_values: value.bid
    to: $output
