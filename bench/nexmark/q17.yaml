# Each auction's bids and prices of a day.
sources:
  bids: {stream: $bids}
pipelines:
  statistics:
    from: bids
    steps:
      - group_by: {auction: value.auction, day: "strftime(timestamp, '%Y-%m-%d')"}
      - aggregate:
          store: statistics
          fields:
            bids: count(*)
            low_bids: count(*) FILTER (WHERE value.price < 10000)
            middle_bids: count(*) FILTER (WHERE value.price >= 10000 AND value.price < 1000000)
            high_bids: count(*) FILTER (WHERE value.price >= 1000000)
            lowest: min(value.price)
            highest: max(value.price)
            average: sum(value.price) // count(*)
            total: sum(value.price)
    to: $output
