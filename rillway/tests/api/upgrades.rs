//! A closure has no text, so an edit is judged by what the builder can see, and by revisions.

use rillway::{Config, Store, StreamsBuilder};
use rillway_plan::Catalog;
use rillway_plan::edit::compare;

fn discards(old: impl Fn(&StreamsBuilder), new: impl Fn(&StreamsBuilder)) -> Vec<String> {
    let layout = |build: &dyn Fn(&StreamsBuilder)| {
        let builder = StreamsBuilder::new();
        build(&builder);
        let topology = builder.build(&Config::new("test", "1")).unwrap();
        topology.internals().plan(&Catalog::from([("in".into(), 2)])).unwrap()
    };
    compare(&layout(&old), &layout(&new), &[]).unwrap().discards
}

fn sums(builder: &StreamsBuilder) {
    builder.stream::<char, i64>("in").group_by(|_, value| value % 2).reduce("s", |a, b| a + b).to("out");
}

#[test]
fn further_closures_keep_a_store() {
    let with_more = |builder: &StreamsBuilder| {
        let positive = builder.stream::<char, i64>("in").filter(|_, value| *value > 0).map_values(|_, value| value + 2);
        positive.group_by(|_, value| value % 2).reduce("s", |a, b| a + b).to("out");
    };
    assert!(discards(sums, with_more).is_empty());
}

#[test]
fn a_revision_another_kind_of_key_or_another_fold_does_not() {
    let edits: [fn(&StreamsBuilder); 3] = [
        |builder| {
            let store = Store::named("s").revision(1);
            builder.stream::<char, i64>("in").group_by(|_, value| value % 3).reduce(store, |a, b| a + b).to("out");
        },
        |builder| builder.stream::<char, i64>("in").group_by_key().reduce("s", |a, b| a + b).to("out"),
        |builder| builder.stream::<char, i64>("in").group_by(|_, value| value % 2).count("s").to("out"),
    ];
    for edit in edits {
        assert_eq!(discards(sums, edit), ["s"]);
    }
}
