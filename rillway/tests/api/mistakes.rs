//! What types cannot tell is one error from `build`.

use std::time::Duration;

use rillway::{
    Config, Format, KStream, OnError, ProcessorNode, Record, SessionWindows, Sink, Source, Store, StreamsBuilder,
    TableJoin, TimeWindows, Windowed,
};

use crate::fixture::{assert_says, config, ms, no_init, pass, script};

#[track_caller]
fn refused<T>(says: &str, add: impl FnOnce(&StreamsBuilder, KStream<char, i64>) -> T) {
    let builder = StreamsBuilder::new();
    add(&builder, builder.stream("in"));
    assert_says(builder.build(&config()).unwrap_err(), &[says]);
}

#[test]
fn the_first_mistake_is_reported_with_its_line() {
    let builder = StreamsBuilder::new();
    let counts = builder.stream::<char, i64>("in").group_by_key().count("a.b");
    let line = line!() - 1;
    counts.to_stream().to("also wrong");
    let error = builder.build(&config()).unwrap_err();
    assert_says(error, &[&format!("mistakes.rs:{line}:"), "\"a.b\" is not a valid name"]);
}

#[test]
fn wrong_steps_are_refused() {
    refused("already named `s`", |_, input| (input.to_table("s"), input.to_table("s")));
    refused("is read twice", |builder, _| builder.stream::<char, i64>("in"));
    refused("two different `StreamsBuilder`s", |_, input| input.merge(&StreamsBuilder::new().stream("other")));
    refused("there are 2 branches, and the pattern takes 3", |_, input| {
        input.branch().when(|_, _| true).otherwise::<3>()
    });
    refused("not a valid pattern", |builder, _| builder.stream::<char, i64>(Source::pattern("(")));
    refused("`start_at`", |builder, _| builder.stream::<char, i64>(Source::topic("t").start_at(-1)));
    refused("needs `Source::windowed`", |builder, _| builder.stream::<Windowed<char>, i64>("windows"));
    refused("needs a versioned table", |builder, input| {
        input.join_table(&builder.table::<char, i64>("t", "t"), TableJoin::with_grace("wait", ms(1)), |_, a, b| a + b)
    });
    refused("does not apply to a global table", |builder, _| {
        builder.global_table(Source::topic("t").timestamp(|record: &Record<char, i64>| record.value), "t")
    });
    refused("takes no partitioner", |_, input| input.through(Sink::topic("t").partitioner(|_: &Record<char, i64>| 0)));
    refused("names a built-in format", |_, input| {
        input.to(Sink::topic("t").value_format(Format::custom("long", |_: &i64| Ok(vec![]), |_| Ok(0))))
    });
    refused("not windowed alike", |_, input| {
        let sessions = input.group_by_key().windowed_by(SessionWindows::gap(ms(1))).count("sessions");
        let windows = input.group_by_key().windowed_by(TimeWindows::tumbling(ms(1))).count("windows");
        windows.to_stream().join_table(&sessions, "both", |_, _, n| n)
    });
}

#[test]
fn wrong_durations_are_refused() {
    let count = |windows| {
        move |_: &StreamsBuilder, input: KStream<char, i64>| input.group_by_key().windowed_by(windows).count("s")
    };
    refused("must be above 0", count(TimeWindows::tumbling(Duration::ZERO)));
    refused("whole number of milliseconds", count(TimeWindows::tumbling(Duration::from_micros(1500))));
    refused("1000 years", count(TimeWindows::tumbling(ms(1)).grace(Duration::MAX)));
    refused("`retention` does not apply", |_, input| input.to_table(Store::named("s").retention(ms(1))));
}

#[test]
fn wrong_processors_and_stores_are_refused() {
    refused("no processor uses the store `s`", |builder, _| builder.key_value_store::<char, i64>("s"));
    refused("`versioned` does not apply", |builder, _| {
        builder.key_value_store::<char, i64>(Store::named("s").versioned(ms(1)))
    });
    refused("needs `versioned`", |builder, _| builder.versioned_store::<char, i64>("s".into()));
    refused("needs a `retention`", |builder, _| builder.session_store::<char, i64>("s".into()));
    refused("at most its `retention`", |builder, _| {
        builder.window_store::<char, i64>(Store::named("s").retention(ms(1)), ms(2))
    });
    refused("is not a valid name", |_, input| script(&input, "two words", no_init, pass));
    refused("belongs to another", |_, input| {
        let foreign = StreamsBuilder::new().key_value_store::<char, i64>("s");
        script(&input, ProcessorNode::named("p").store(&foreign), no_init, pass)
    });
}

#[test]
fn wrong_settings_are_refused() {
    let builder = StreamsBuilder::new();
    assert_says(builder.build(&config()).unwrap_err(), &["no stream or table"]);
    builder.stream::<char, i64>("in").to("out");
    for (config, says) in [
        (Config::new("a.b", "1"), "is not a valid name"),
        (Config::new("a", ""), "is not a valid version"),
        (Config::new("a", "1\n"), "is not a valid version"),
        (config().commit_interval(Duration::from_secs(301)), "`commit_interval` is 5m"),
        (config().standbys(17), "`standbys` is 16"),
        (config().idle_after(Duration::MAX), "`idle_after`"),
        (config().optimize(&["self_joins"]), "did you mean `self_join`"),
        (config().on_error(OnError::DeadLetter("a b".into())), "not a valid topic name"),
        (config().on_error(OnError::DeadLetter("in".into())), "is also an input"),
    ] {
        assert_says(builder.build(&config).unwrap_err(), &[says]);
    }
    builder.build(&config().commit_interval(Duration::from_secs(300)).standbys(16).optimize(&[])).unwrap();
}
