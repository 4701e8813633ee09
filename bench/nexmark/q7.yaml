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
            bid: arg_max(struct_omit(value, 'channel', 'url'), [value.price, -value.date_time])
      - map_values: value.bid
    to: $output
