sources:
  bids: {stream: $bids}
pipelines:
  per-account:
    from: bids
    steps:
      - group_by_key
      - aggregate:
          store: accounts
          fields:
            bids: count(*)
            total: sum(value.price)
            channel: last(value.channel)
            url: last(value.url)
            extra: last(value.extra)
      - map_values: {bids: value.bids, total: value.total, channel: value.channel}
    to: $output
