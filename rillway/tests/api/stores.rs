use std::ops::Bound;

use rillway::{Fallible, OnError, ProcessorNode, Store, StreamsBuilder, Window, Windowed};

use crate::fixture::{Cx, Item, assert_says, drive, ms, no_init, script};

#[test]
fn a_failed_call_leaves_no_write_and_no_output() -> Fallible {
    let builder = StreamsBuilder::new();
    let store = builder.key_value_store::<char, i64>("last");
    let node = ProcessorNode::named("keeper").store(&store);
    let process = move |record: Item, cx: Cx| {
        store.put(cx, &record.key, &record.value)?;
        cx.emit(record.key, record.value)?;
        assert_ne!(record.value, 0);
        if record.value < 0 { Err("negative".into()) } else { Ok(()) }
    };
    script(&builder.stream("in"), node, no_init, process).to("out");
    let mut driver = drive(&builder, OnError::Skip);
    for (key, value) in [('a', 1), ('a', -1), ('b', 0)] {
        driver.pipe("in", key, value, 0)?;
    }
    assert_eq!((driver.store("last")?, driver.read("out")?, driver.skipped()), (vec![('a', 1)], vec![('a', 1)], 2));
    Ok(())
}

#[test]
fn ranges_are_in_key_order_and_a_scan_may_delete() -> Fallible {
    let builder = StreamsBuilder::new();
    let store = builder.key_value_store::<i64, char>("rows");
    let node = ProcessorNode::named("scanner").store(&store);
    let process = move |_: Item, cx: Cx| {
        [10, -5, 2, 300].iter().try_for_each(|key| store.put(cx, key, &'x'))?;
        let keys = |rows: Vec<(i64, char)>| rows.into_iter().map(|(key, _)| key).collect::<Vec<_>>();
        assert_eq!(keys(store.range(cx, .., 3)?), [-5, 2, 10]);
        assert_eq!(keys(store.range(cx, 2..300, 9)?), [2, 10]);
        assert_eq!(keys(store.range(cx, (Bound::Excluded(2), Bound::Included(300)), 9)?), [10, 300]);
        assert_eq!(keys(store.range(cx, (Bound::Included(10), Bound::Included(2)), 9)?), [0; 0]);
        store.for_each(cx, |cx, key, value| {
            store.delete(cx, &10)?;
            Ok(cx.emit(value, key)?)
        })
    };
    script(&builder.stream("in"), node, no_init, process).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe("in", 'a', 0, 0)?;
    assert_eq!(driver.read("out")?, [('x', -5), ('x', 2), ('x', 300)]);
    Ok(())
}

#[test]
fn rows_leave_by_ttl_and_by_least_recent_use() -> Fallible {
    let builder = StreamsBuilder::new();
    let timed = builder.key_value_store::<char, i64>(Store::named("timed").ttl(ms(10)));
    let few = builder.key_value_store::<char, i64>(Store::named("few").in_memory().max_entries(2));
    let node = ProcessorNode::named("keeper").store(&few).store(&timed);
    let process = move |record: Item, cx: Cx| {
        let seen = i64::from(timed.get(cx, &'a')?.is_some());
        few.get(cx, &'a')?;
        [&timed, &few].iter().try_for_each(|store| store.put(cx, &record.key, &0))?;
        Ok(cx.emit(record.key, seen)?)
    };
    script(&builder.stream("in"), node, no_init, process).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    for (key, time) in [('a', 0), ('b', 9), ('c', 10)] {
        driver.pipe("in", key, 0, time)?;
    }
    assert_eq!(driver.read("out")?, [('a', 0), ('b', 1), ('c', 0)]);
    assert_eq!((driver.store("timed")?, driver.store("few")?), (vec![('b', 0), ('c', 0)], vec![('a', 0), ('c', 0)]));
    Ok(())
}

#[test]
fn windows_and_sessions_expire_a_retention_behind_the_newest() -> Fallible {
    let builder = StreamsBuilder::new();
    let windows = builder.window_store::<char, i64>(Store::named("windows").retention(ms(20)), ms(10));
    let sessions = builder.session_store::<char, i64>(Store::named("sessions").retention(ms(20)));
    let node = ProcessorNode::named("keeper").store(&windows).store(&sessions);
    let process = move |Item { key, value: time, .. }: Item, cx: Cx| {
        let session = Window { start: 0, end: time };
        let kept = windows.put(cx, &key, time, &1)?;
        assert_eq!(sessions.put(cx, &key, session, &1)?, kept);
        assert_eq!((windows.get(cx, &key, time)?.is_some(), sessions.get(cx, &key, session)?.is_some()), (kept, kept));
        assert_eq!(windows.fetch(cx, &key, 0..=i64::MAX)?.len(), sessions.find(cx, &key, 0..=0)?.len());
        let mut live = 0;
        windows.for_each(cx, |_, _, one| {
            live += one;
            Ok(())
        })?;
        Ok(cx.emit(key, live)?)
    };
    script(&builder.stream("in"), node, no_init, process).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    for (key, time) in [('a', 10), ('a', 11), ('b', 30), ('c', 10)] {
        driver.pipe("in", key, time, 0)?;
    }
    assert_eq!((driver.read("out")?, driver.dropped("late")), (vec![('a', 1), ('a', 2), ('b', 2), ('c', 2)], 2));
    assert_eq!(driver.store("windows")?, [(Windowed::new('a', 11, 21), 1), (Windowed::new('b', 30, 40), 1)]);
    assert_eq!(driver.store("sessions")?, [(Windowed::new('a', 0, 11), 1), (Windowed::new('b', 0, 30), 1)]);
    assert_says(driver.pipe("in", 'a', i64::MAX, 0).unwrap_err(), &["the store `windows`", "1970 to 9999"]);
    Ok(())
}

#[test]
fn versions_are_read_by_time() -> Fallible {
    let builder = StreamsBuilder::new();
    let store = builder.versioned_store::<char, i64>(Store::named("prices").versioned(ms(100)));
    let node = ProcessorNode::named("keeper").store(&store);
    let process = move |_: Item, cx: Cx| {
        assert!(store.put(cx, &'a', &2, 220)? && store.put(cx, &'a', &1, 200)? && store.delete(cx, &'a', 210)?);
        assert!(!store.put(cx, &'a', &0, 119)?);
        let found = [199, 209, 210, 220].map(|time| store.get_as_of(cx, &'a', time).unwrap());
        assert_eq!(found, [None, Some((1, 200)), None, Some((2, 220))]);
        let (price, since) = store.get(cx, &'a')?.unwrap();
        Ok(cx.emit('a', price + since)?)
    };
    script(&builder.stream("in"), node, no_init, process).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe("in", 'a', 0, 0)?;
    assert_eq!((driver.read("out")?, driver.store("prices")?), (vec![('a', 222)], vec![('a', 2)]));
    Ok(())
}

#[test]
fn a_row_that_no_changelog_could_take_fails_its_record() {
    let error = |key: Option<char>, value: fn() -> serde_json::Value| {
        let builder = StreamsBuilder::new();
        let store = builder.key_value_store::<Option<char>, serde_json::Value>("rows");
        let node = ProcessorNode::named("keeper").store(&store);
        script(&builder.stream("in"), node, no_init, move |_, cx| Ok(store.put(cx, &key, &value())?)).to("out");
        drive(&builder, OnError::Fail).pipe("in", 'a', 0, 0).unwrap_err()
    };
    assert_says(error(Some('a'), || "x".repeat(990_000).into()), &["offset 0", "`rows`", "the limit is 989000"]);
    assert_says(error(Some('a'), || serde_json::json!({"x".repeat(990_000): 1})), &["offset 0", "the limit is"]);
    assert_says(error(Some('a'), || (0..91).fold(1.into(), |inner, _| vec![inner].into())), &["offset 0", "nested"]);
    assert_says(error(None, || 1.into()), &["offset 0", "key cannot be null"]);
}

#[test]
fn a_wrong_store_or_child_stops_the_task_even_if_the_error_is_ignored() {
    let error = |misuse: fn(&rillway::KeyValueStore<char, i64>, Item, Cx)| {
        let builder = StreamsBuilder::new();
        let (store, input) = (builder.key_value_store("rows"), builder.stream("in"));
        script(&input, ProcessorNode::named("owner").store(&store), no_init, |_, _| Ok(())).to("out");
        let process = move |record: Item, cx: Cx| {
            misuse(&store, record, cx);
            Ok(())
        };
        script(&input, "stranger", no_init, process).to("out");
        drive(&builder, OnError::Skip).pipe("in", 'a', 0, 0).unwrap_err()
    };
    assert_says(error(|store, _, cx| drop(store.get(cx, &'a'))), &["stranger", "`rows` is not connected"]);
    assert_says(error(|store, _, cx| store.put(cx, &'a', &1).unwrap()), &["`rows` is not connected"]);
    assert_says(error(|_, record, cx| drop(cx.forward_to("nobody", record))), &["no child named \"nobody\""]);
}
