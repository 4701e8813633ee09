# New users: the people who open an auction in the 10 s window in which they register.
sources:
  people: {stream: $people}
  auctions: {stream: $auctions}
pipelines:
  new-sellers:
    from: [people, auctions]
    steps:
      - group_by: coalesce(value.seller, value.id)
      - aggregate:
          store: activity
          window: {tumbling: 10s, grace: 4s}
          emit: final
          fields: {name: max(value.name), opened: count(value.seller)}
      - filter: value.name IS NOT NULL AND value.opened > 0
      - map_values: {id: key, name: value.name, since: epoch_ms(window.start)}
    to: $output
