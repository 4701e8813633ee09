# Local item suggestion: who sells in one category, in three states.
sources:
  people: {stream: $people}
  auctions: {stream: $auctions}
pipelines:
  locals:
    from: people
    steps:
      - filter: value.state IN ('or', 'id', 'ca')
      - map: {key: value.id, value: {name: value.name, city: value.city, state: value.state}}
  suggestions:
    from: auctions
    steps:
      - filter: value.category = 10
      - map: {key: value.seller, value: value.id}
      - join:
          with: locals
          store: sellers
          window: {before: 1d, after: 1d}
          value: {name: right.name, city: right.city, state: right.state, id: left}
    to: $output
