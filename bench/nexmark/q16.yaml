# Each channel's bids, bidders and auctions of a day, in three ranges of price.
sources:
  bids: {stream: $bids}
pipelines:
  statistics:
    from: bids
    steps:
      - group_by: {channel: value.channel, day: "strftime(timestamp, '%Y-%m-%d')"}
      - aggregate:
          store: statistics
          fields:
            minute: strftime(max(timestamp), '%H:%M')
            bids: count(*)
            low_bids: count(*) FILTER (WHERE value.price < 10000)
            middle_bids: count(*) FILTER (WHERE value.price >= 10000 AND value.price < 1000000)
            high_bids: count(*) FILTER (WHERE value.price >= 1000000)
            bidders: count(DISTINCT value.bidder)
            low_bidders: count(DISTINCT value.bidder) FILTER (WHERE value.price < 10000)
            middle_bidders: count(DISTINCT value.bidder) FILTER (WHERE value.price >= 10000 AND value.price < 1000000)
            high_bidders: count(DISTINCT value.bidder) FILTER (WHERE value.price >= 1000000)
            auctions: count(DISTINCT value.auction)
            low_auctions: count(DISTINCT value.auction) FILTER (WHERE value.price < 10000)
            middle_auctions: count(DISTINCT value.auction) FILTER (WHERE value.price >= 10000 AND value.price < 1000000)
            high_auctions: count(DISTINCT value.auction) FILTER (WHERE value.price >= 1000000)
    to: $output
