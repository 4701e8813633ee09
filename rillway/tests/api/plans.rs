use rillway::{
    Config, Fallible, ProcessorNode, Store, StreamsBuilder, Suppress, TestDriver, TimeWindows, Topology, Windowed,
};
use rillway_plan::{Layout, TopicRole};

use crate::fixture::{assert_says, config, ms, no_init, pass, script};

const YAML: &str = "
application: test
optimize: none
sources:
  orders: {stream: orders}
  prices: {table: prices}
pipelines:
  sums:
    from: orders
    steps:
      - filter: value > 2
      - select_key: upper(key)
      - join: {with: prices, store: priced, value: left * right}
      - group_by_key
      - reduce: {store: sums, add: acc + value, window: {hopping: 20ms, advance: 10ms, grace: 5ms}}
      - suppress: {store: held, until: window_closes}
    to: out
";

fn twin() -> Topology {
    let builder = StreamsBuilder::new();
    let (orders, prices) = (builder.stream::<char, i64>("orders"), builder.table::<char, i64>("prices", "prices"));
    orders
        .filter(|_, n| *n > 2)
        .select_key(|key, _| key.to_ascii_uppercase())
        .join_table(&prices, "priced", |_, n, price| n * price)
        .group_by_key()
        .windowed_by(TimeWindows::hopping(ms(20), ms(10)).grace(ms(5)))
        .reduce("sums", |sum, n| sum + n)
        .suppress(Suppress::until_window_closes("held"))
        .to("out");
    builder.build(&config().optimize(&[])).unwrap()
}

fn layout(topology: &Topology, partitions: &[(&str, u32)]) -> Result<Layout, rillway::TopologyError> {
    Ok(topology
        .internals()
        .plan(&partitions.iter().map(|(topic, count)| (topic.to_string(), *count)).collect())?
        .layout()
        .clone())
}

#[test]
fn rust_and_yaml_give_the_same_plan_and_the_same_records() -> Fallible {
    let both = [twin(), Topology::from_yaml(YAML, "twin.yaml")?];
    let [rust, yaml] = both.each_ref().map(|topology| {
        let layout = layout(topology, &[("orders", 3), ("prices", 2)]).unwrap();
        let nodes = layout.sub_topologies.iter().flat_map(|part| &part.nodes);
        let nodes: Vec<_> = nodes.map(|node| (node.operator.clone(), node.parents.clone())).collect();
        (nodes, layout.topics, layout.settings)
    });
    assert_eq!(rust, yaml);
    for seed in 0..10 {
        let [rust, yaml] = both.each_ref().map(|topology| {
            let (mut driver, mut rng) = (TestDriver::new(topology).unwrap(), fastrand::Rng::with_seed(seed));
            for turn in 0..100 {
                let (topic, keys) = if rng.bool() { ("orders", 'a'..='c') } else { ("prices", 'A'..='C') };
                driver.pipe(topic, rng.char(keys), rng.i64(0..10), turn * 2 + rng.i64(0..30)).unwrap();
            }
            driver.read_records::<Windowed<char>, i64>("out").unwrap()
        });
        assert!(!rust.is_empty());
        assert_eq!(rust, yaml, "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_stores_meaning_changes_with_its_revision_and_not_with_the_code() {
    let meaning = |version, revision, add: fn(i64, i64) -> i64| {
        let builder = StreamsBuilder::new();
        builder.stream::<char, i64>("in").group_by_key().reduce(Store::named("s").revision(revision), add).to("out");
        layout(&builder.build(&Config::new("test", version)).unwrap(), &[("in", 1)]).unwrap().stores.remove(0).meaning
    };
    assert_eq!(meaning("1", 0, i64::max), meaning("2", 0, i64::min));
    assert_ne!(meaning("1", 0, i64::max), meaning("1", 1, i64::max));
    assert_ne!(meaning("1", 1, i64::max), meaning("1", 2, i64::max));
}

fn repartitions(layout: &Layout) -> Vec<(&str, u32)> {
    let topics = layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Repartition { .. }));
    topics.map(|topic| (topic.name.as_str(), topic.partitions)).collect()
}

#[test]
fn only_a_processor_with_stores_has_its_changed_keys_repartitioned() -> Fallible {
    let builder = StreamsBuilder::new();
    let store = builder.key_value_store::<char, i64>("s");
    let first = script(&builder.stream("in").select_key(|key: &char, _| *key), "plain", no_init, pass);
    script(&first, ProcessorNode::named("keeper").store(&store), no_init, pass).to("out");
    assert_eq!(repartitions(&layout(&builder.build(&config())?, &[("in", 3)])?), [("test.keeper.repartition", 3)]);
    Ok(())
}

#[test]
fn inputs_that_share_a_store_are_partitioned_alike_or_refused() -> Fallible {
    let builder = StreamsBuilder::new();
    let [one, two] = ["one", "two"].map(|name| builder.key_value_store::<char, i64>(name));
    let (a, b) = (builder.stream("a"), builder.stream("b"));
    script(&a, ProcessorNode::named("first").store(&one), no_init, pass).to("out");
    script(&b, ProcessorNode::named("second").store(&two), no_init, pass).to("out");
    script(&b, ProcessorNode::named("sharer").store(&one), no_init, pass).to("out");
    let topology = builder.build(&config())?;
    assert_eq!(repartitions(&layout(&topology, &[("a", 3), ("b", 3)])?), []);
    let unequal = layout(&topology, &[("a", 3), ("b", 5)])?;
    assert_eq!(repartitions(&unequal), [("test.sharer.repartition", 3)]);
    assert_eq!(unequal.topic("test.one.changelog").unwrap().partitions, 3);

    script(&a, ProcessorNode::named("both").store(&one).store(&two), no_init, pass).to("out");
    assert_says(layout(&builder.build(&config())?, &[("a", 3), ("b", 5)]).unwrap_err(), &["`one` and `two` differ"]);
    Ok(())
}
