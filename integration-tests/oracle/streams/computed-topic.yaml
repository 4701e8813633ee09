application: computed-topic
sources:
  clicks: {stream: clicks}
pipelines:
  result:
    from: clicks
    to: {topic_expr: "concat('out-', coalesce(CAST(value.n % 3 AS VARCHAR), 'none'))"}
