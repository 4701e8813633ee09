# Each auction's ten highest bids.
sources:
  bids: {stream: $bids}
pipelines:
  highest:
    from: bids
    steps:
      - group_by: value.auction
      - aggregate:
          store: highest
          fields:
            bids: arg_max(struct_omit(value, 'auction'), [value.price, -value.date_time], 10)
      - map_values: value.bids
    to: $output
