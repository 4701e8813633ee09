# User sessions: each bidder's bids until a pause of 10 s.
sources:
  bids: {stream: $bids}
pipelines:
  sessions:
    from: bids
    steps:
      - group_by: value.bidder
      - count: {store: sessions, window: {session: 10s, grace: 4s}, emit: final}
      - map_values: {bidder: key, bids: value, since: epoch_ms(window.start), till: epoch_ms(window.end + 10000)}
    to: $output
