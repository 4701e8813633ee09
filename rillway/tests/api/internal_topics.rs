use rillway::{Fallible, Repartition, Store, StreamsBuilder, TableJoin};

use crate::fixture::config;

#[test]
fn choices_for_internal_topics_reach_the_layout() -> Fallible {
    let builder = StreamsBuilder::new();
    let prices = builder.table::<char, i64>("prices", "prices");
    builder
        .stream::<char, i64>("in")
        .repartition(Repartition::named("wide").config("segment.ms", "2"))
        .join_table(&prices, TableJoin::named("priced").repartition("by-item"), |_, n, price| n * price)
        .group_by(|_, n| n % 2)
        .count(Store::named("counts").repartition(Repartition::default().partitions(7).replication(2)))
        .to("out");
    let chosen = config()
        .internal_topic_prefix("acme")
        .internal_topic_partitions(5)
        .internal_topic_replication(3)
        .internal_topic_config("segment.ms", "1");
    let plan = builder.build(&chosen)?.internals().plan_offline(4, &[])?;
    let internal = plan.layout().topics.iter().filter(|topic| topic.role.is_internal());
    let found: Vec<_> = internal
        .map(|topic| (&*topic.name, topic.partitions, topic.options.replication, &*topic.options.config["segment.ms"]))
        .collect();
    assert_eq!(
        found,
        [
            ("acme.test.by-item.left.repartition", 4, Some(3), "1"),
            ("acme.test.wide.repartition", 5, Some(3), "2"),
            ("acme.test.counts.repartition", 7, Some(2), "1"),
            ("acme.test.tasks.progress", 1, Some(3), "1"),
            ("acme.test.prices.changelog", 4, Some(3), "1"),
            ("acme.test.counts.changelog", 7, Some(3), "1"),
        ]
    );
    let error = builder.build(&config().internal_topic_config("retention.ms", "1")).unwrap_err();
    assert!(error.to_string().contains("would delete a store's rows"), "{error}");
    Ok(())
}
