//! The properties that set up a topic.

use rillway_plan::Catalog;

use crate::trial::{declare, read};

fn copying(properties: &str) -> String {
    let source = declare("STREAM s", "n INT");
    format!("{source}CREATE STREAM copy WITH (kafka_topic = 'copy', {properties}) AS SELECT * FROM s;")
}

fn catalog(topics: &[(&str, u32)]) -> Catalog {
    topics.iter().map(|(name, count)| (name.to_string(), *count)).collect()
}

#[test]
fn an_output_gets_its_stated_partitions_and_one_with_others_is_refused() {
    let topology = read(&copying("partitions = 5")).unwrap();
    let [missing, alike, other] =
        [catalog(&[("s", 2)]), catalog(&[("s", 2), ("copy", 5)]), catalog(&[("s", 2), ("copy", 7)])];
    for known in [missing, alike] {
        topology.check_topics(&known).unwrap();
        assert_eq!(topology.plan(&known).unwrap().layout().catalog, catalog(&[("s", 2), ("copy", 5)]));
    }
    assert_eq!(topology.plan_offline(3, &[]).unwrap().layout().catalog, catalog(&[("s", 3), ("copy", 5)]));
    assert!(topology.check_topics(&other).unwrap_err().to_string().contains("`copy` is 7, not 5"));
    assert_eq!(topology.plan(&other).unwrap().layout().catalog, other, "a running version follows its topics");
    assert!(read(&copying("partitions = 0")).unwrap_err().contains("expected 1 to 10000 partitions"));
}

#[test]
fn an_output_is_not_created_without_its_settings() {
    let topology = read(&copying("retention_ms = 1000")).unwrap();
    assert!(topology.check_topics(&catalog(&[("s", 2)])).unwrap_err().to_string().contains("without its RETENTION_MS"));
    topology.check_topics(&catalog(&[("s", 2), ("copy", 1)])).unwrap();
    read(&copying("replicas = 1")).unwrap().check_topics(&catalog(&[("s", 2)])).unwrap();
}
