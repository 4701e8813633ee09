use std::cell::Cell;
use std::rc::Rc;

use rillway::{Clock, Fallible, OnError, ProcessorNode, Record, StreamsBuilder, TestDriver};

use crate::fixture::{Cx, Item, assert_says, config, drive, ms, no_init, pass, script};

fn tick(cx: Cx, clock: Clock, interval: u64, name: char) -> Fallible {
    cx.schedule(clock, ms(interval), move |_, time, cx| Ok(cx.emit(name, time)?))?;
    Ok(())
}

fn times(driver: &mut TestDriver) -> Vec<(char, i64)> {
    driver.read_records::<char, i64>("out").unwrap().iter().map(|record| (record.key, record.timestamp)).collect()
}

#[test]
fn stream_time_fires_after_the_first_record_and_then_at_multiples() -> Fallible {
    let builder = StreamsBuilder::new();
    script(&builder.stream("in"), "ticks", |cx| tick(cx, Clock::Stream, 10, 't'), pass).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.advance_wall_clock(ms(100))?;
    for time in [23, 29, 30, 5, 75, 79, 80] {
        driver.pipe("in", 'r', 0, time)?;
    }
    let expected = [('r', 23), ('t', 23), ('r', 29), ('r', 30), ('t', 30), ('r', 5), ('r', 75), ('t', 75), ('r', 79)];
    assert_eq!(times(&mut driver), [&expected[..], &[('r', 80), ('t', 80)]].concat());
    Ok(())
}

#[test]
fn the_wall_clock_fires_after_one_interval_and_collapses_missed_ticks() -> Fallible {
    let builder = StreamsBuilder::new();
    script(&builder.stream("in"), "ticks", no_init, |_, cx| tick(cx, Clock::Wall, 10, 'w')).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.advance_wall_clock(ms(3))?;
    driver.pipe("in", 'r', 0, 500)?;
    for step in [9, 1, 35, 4, 1] {
        driver.advance_wall_clock(ms(step))?;
    }
    assert_eq!(times(&mut driver), [('w', 13), ('w', 48), ('w', 53)]);
    Ok(())
}

#[test]
fn punctuators_fire_in_the_order_in_which_they_fell_due() -> Fallible {
    let builder = StreamsBuilder::new();
    let init = |cx: Cx| tick(cx, Clock::Wall, 7, 'b').and(tick(cx, Clock::Wall, 5, 'a'));
    script(&builder.stream("in"), "ticks", init, pass).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.advance_wall_clock(ms(8))?;
    assert_eq!(times(&mut driver), [('a', 8), ('b', 8)]);
    Ok(())
}

#[test]
fn a_punctuator_that_is_due_can_still_be_cancelled() -> Fallible {
    let builder = StreamsBuilder::new();
    let init = |cx: Cx| {
        let second = Rc::new(Cell::new(None));
        let known = second.clone();
        cx.schedule(Clock::Stream, ms(10), move |_, _, cx| {
            cx.cancel(known.get().unwrap());
            Ok(cx.emit('a', 0)?)
        })?;
        second.set(Some(cx.schedule(Clock::Stream, ms(10), |_, _, cx| Ok(cx.emit('b', 0)?))?));
        Ok(())
    };
    script(&builder.stream("in"), "ticks", init, |_, _| Ok(())).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe("in", 'r', 0, 1)?;
    driver.pipe("in", 'r', 0, 11)?;
    assert_eq!(times(&mut driver), [('a', 1), ('a', 11)]);
    Ok(())
}

#[test]
fn a_failing_punctuator_undoes_only_itself_and_keeps_its_schedule() -> Fallible {
    let builder = StreamsBuilder::new();
    let store = builder.key_value_store::<char, i64>("marks");
    let node = ProcessorNode::named("ticks").store(&store);
    let init = move |cx: Cx| {
        for name in ['a', 'b', 'c', 'd'] {
            let store = store.clone();
            cx.schedule(Clock::Stream, ms(10), move |_, time, cx| {
                store.put(cx, &name, &time)?;
                cx.emit(name, 0)?;
                assert!(name != 'c' || time > 1, "too early");
                if name == 'b' && time == 1 { Err("not yet".into()) } else { Ok(()) }
            })?;
        }
        Ok(())
    };
    script(&builder.stream("in"), node, init, pass).to("out");
    let mut driver = drive(&builder, OnError::DeadLetter("dead".into()));
    driver.pipe("in", 'r', 0, 1)?;
    assert_eq!(times(&mut driver), [('r', 1), ('a', 1), ('d', 1)]);
    assert_eq!(driver.store("marks")?, [('a', 1), ('d', 1)]);
    let letters = driver.read_records::<(), ()>("dead")?;
    let causes: Vec<_> = letters.iter().map(|letter| letter.headers.get("rillway.error.cause").unwrap()).collect();
    assert_eq!(causes, [&b"not yet"[..], b"panicked: too early"]);
    driver.pipe("in", 'r', 0, 10)?;
    assert_eq!(times(&mut driver), [('r', 10), ('a', 10), ('b', 10), ('c', 10), ('d', 10)]);

    assert_says(drive(&builder, OnError::Fail).pipe("in", 'r', 0, 1).unwrap_err(), &["ticks", "not yet"]);
    Ok(())
}

#[test]
fn a_record_keeps_its_headers_and_origin_and_a_punctuation_has_none() -> Fallible {
    let builder = StreamsBuilder::new();
    let offset = |cx: Cx| cx.origin().map_or(-1, |origin| origin.offset);
    let init = move |cx: Cx| {
        cx.schedule(Clock::Stream, ms(100), move |_, _, cx| {
            let offset = offset(cx);
            Ok(cx.emit('t', offset)?)
        })?;
        Ok(())
    };
    let process = move |record: Item, cx: Cx| {
        let offset = offset(cx);
        Ok(cx.emit(record.key, offset)?)
    };
    script(&builder.stream("in"), "ticks", init, process).to("out");
    let mut driver = drive(&builder, OnError::Fail);
    driver.pipe_record("in", Record::new('a', 9, 5).with_header("trace", "x"))?;
    driver.pipe("in", 'b', 9, 6)?;
    let first = Record::new('a', 0, 5).with_header("trace", "x");
    assert_eq!(driver.read_records("out")?, [first, Record::new('t', -1, 5), Record::new('b', 1, 6)]);
    Ok(())
}

#[test]
fn a_forwarded_timestamp_is_checked() -> Fallible {
    let builder = StreamsBuilder::new();
    let retime = |record: Item, cx: Cx| Ok(cx.forward(Record::new(record.key, 0, record.value))?);
    script(&builder.stream("in"), "retime", no_init, retime).to("out");
    let mut driver = drive(&builder, OnError::Skip);
    for time in [-1, 0, 253_402_300_799_999, 253_402_300_800_000, i64::MAX] {
        driver.pipe("in", 'a', time, 7)?;
    }
    assert_eq!((times(&mut driver), driver.skipped()), (vec![('a', 0), ('a', 253_402_300_799_999)], 3));
    Ok(())
}

#[test]
fn a_bad_init_stops_the_task_whatever_on_error_says() {
    let start = |init: fn(Cx) -> Fallible| {
        let builder = StreamsBuilder::new();
        script(&builder.stream("in"), "early", init, pass).to("out");
        TestDriver::new(&builder.build(&config().on_error(OnError::Skip)).unwrap()).err().unwrap()
    };
    assert_says(start(|cx| Ok(cx.emit('a', 1)?)), &["early", "`init` cannot forward"]);
    assert_says(start(|cx| tick(cx, Clock::Wall, 0, 'w')), &["`init`", "interval must be above 0"]);
    assert_says(start(|_| panic!("no licence")), &["`init`", "no licence"]);
}
