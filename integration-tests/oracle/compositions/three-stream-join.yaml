application: three-stream-join
sources:
  clicks: {stream: clicks}
  views: {stream: views}
  orders: {stream: orders}
pipelines:
  result:
    from: clicks
    steps:
      - join:
          with: views
          type: left
          store: pairs
          window: {before: 5ms, after: 5ms, grace: 0ms}
          value: {id: "concat(left.id, right.id)"}
      - join:
          with: orders
          type: outer
          store: triples
          window: {before: 3ms, after: 7ms, grace: 6ms}
          value: {left: left.id, right: right.id}
    to: out
