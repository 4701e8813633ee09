# Each bid's channel id, by its name or from its URL.
sources:
  bids: {stream: $bids}
pipelines:
  identified:
    from: bids
    steps:
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: value.price
          channel: value.channel
          channel_id: >-
            CASE lower(value.channel)
            WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
            ELSE regexp_extract(value.url, '(&|^)channel_id=([^&]*)', 2) END
      - filter: value.channel_id <> ''
    to: $output
