# Calculation: a filter, a choice and a function of text.
sources:
  bids: {stream: $bids}
pipelines:
  calculated:
    from: bids
    steps:
      - filter: 0.908 * value.price > 1000000 AND 0.908 * value.price < 50000000
      - map_values:
          auction: value.auction
          bidder: value.bidder
          price: 0.908 * value.price
          time_of_day: >-
            CASE WHEN hour(timestamp) BETWEEN 8 AND 18 THEN 'day'
            WHEN hour(timestamp) <= 6 OR hour(timestamp) >= 20 THEN 'night' ELSE 'other' END
          date_time: value.date_time
          extra: value.extra
          letters: strlen(value.extra) - strlen(replace(value.extra, 'c', ''))
    to: $output
