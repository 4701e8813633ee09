//! Output topics that hold tables.

use rillway_log::{Cleanup, Log};

use super::counting;
use crate::harness::Cluster;

#[test]
fn only_the_output_of_a_table_without_windows_is_compacted() {
    let cluster = Cluster::on_kafka(0);
    cluster.create(&[("$in", 1)]);
    let topology = "
application: $app
sources: {in: {stream: $in}}
pipelines:
  totals: {from: in, steps: [group_by_key, count: {store: totals}], to: [$totals, $mixed]}
  large: {from: totals, steps: [filter: value > 9, suppress: {store: held, until: 1s}], to: $large}
  updates: {from: totals, steps: [to_stream], to: $updates}
  hourly: {from: in, steps: [group_by_key, count: {store: hourly, window: {tumbling: 1h}}], to: $hourly}
  copies: {from: in, to: $mixed}";
    cluster.try_submit(topology, "--no-wait").ok();
    let log = cluster.log();
    let is_compacted = |topic| log.topic_settings(&cluster.name(topic)).unwrap().cleanup == Some(Cleanup::Compact);
    assert_eq!(
        ["$totals", "$large", "$updates", "$hourly", "$mixed"].map(is_compacted),
        [true, true, false, false, false]
    );
}

#[test]
fn a_second_writer_of_a_table_needs_a_flag_once() {
    let cluster = Cluster::dev("");
    cluster.create(&[("$in", 1)]);
    let copying = |name: &str, topic: &str| {
        format!(
            "{{application: ${name}, sources: {{in: {{stream: $in}}}}, pipelines: {{p: {{from: in, to: {topic}}}}}}}"
        )
    };
    let rival = |steps| counting(steps).replace("$app", "$rival");
    cluster.submit(&counting(""));
    for topology in [rival(""), copying("copy", "$out")] {
        cluster.try_submit(&topology, "").refused(&[&cluster.name("`$app` writes to `$out`"), "--share-output"]);
    }
    cluster.try_submit(&rival(""), "--share-output $out").ok();
    cluster.submit(&rival("filter: true,"));
    ["one", "other"].iter().for_each(|name| cluster.submit(&copying(name, "$events")));
}
