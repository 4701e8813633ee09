//! What `docs/time.md` promises, recomputed naively from all the input at once.

use std::collections::BTreeSet;

use fastrand::Rng;
use rillway_record::{RecordLine, Value};

use crate::simulator::Simulator;

/// Records are grouped and joined by `value.id` modulo this.
pub const KEYS: i64 = 3;

/// A record whose value is `{"id": id}`.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub id: i64,
    pub time: i64,
    /// The time of its upstream task, as of this record.
    pub stamp: i64,
    pub window: Option<(i64, i64)>,
}

/// What is compared of a result: its window, id and timestamp.
pub type Outcome = (Option<(i64, i64)>, i64, i64);

pub fn expected(events: &[Event]) -> Vec<Outcome> {
    crate::script::sorted(events.iter().map(|event| (event.window, event.id, event.time)).collect())
}

pub fn found(lines: &[RecordLine]) -> Vec<Outcome> {
    let outcome = |line: &RecordLine| {
        let Value::Object(fields) = &line.record.value else { panic!("{line:?}") };
        let Value::Int(id) = *fields.get("id").unwrap() else { panic!("{line:?}") };
        (line.window.map(|window| (window.start, window.end)), id, line.record.timestamp)
    };
    crate::script::sorted(lines.iter().map(outcome).collect())
}

/// Fills these partitions with records, a third of them out of order. Gives each partition's.
pub fn generate(simulator: &mut Simulator, topic: &str, partitions: u32, rng: &mut Rng) -> Vec<Vec<Event>> {
    let fill = |partition| {
        let (mut time, mut stamp) = (0, -1);
        let event = |_| {
            time += rng.i64(0..16);
            let (id, time) =
                (rng.i64(1..1_000_000), if rng.u8(..3) == 0 { (time - rng.i64(0..30)).max(0) } else { time });
            stamp = stamp.max(time);
            simulator.produce_to(topic, partition, &format!(r#"{{"id": {id}}}"#), time);
            Event { id, time, stamp, window: None }
        };
        (0..20).map(event).collect()
    };
    (0..partitions).map(fill).collect()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Hopping { size: i64, advance: i64 },
    Sliding(i64),
    Session(i64),
}

pub const SHAPES: [Shape; 4] = [
    Shape::Hopping { size: 10, advance: 10 },
    Shape::Hopping { size: 12, advance: 5 },
    Shape::Sliding(8),
    Shape::Session(6),
];

impl Shape {
    /// The steps that sum ids in these windows.
    pub fn steps(self, store: &str, grace: i64, emit: &str) -> String {
        let window = match self {
            Self::Hopping { size, advance } => format!("hopping: {size}ms, advance: {advance}ms"),
            Self::Sliding(difference) => format!("sliding: {difference}ms"),
            Self::Session(gap) => format!("session: {gap}ms"),
        };
        format!(
            "group_by: value.id % {KEYS}, aggregate: {{store: {store}, emit: {emit}, \
             window: {{{window}, grace: {grace}ms}}, fields: {{id: sum(value.id)}}}}"
        )
    }

    /// The least mark at which a window with this end is final.
    pub fn closes_at(self, end: i64, grace: i64) -> i64 {
        match self {
            Self::Hopping { .. } => end + grace,
            Self::Sliding(difference) => end + grace + difference + 1,
            Self::Session(gap) => end + grace + 2 * gap + 1,
        }
    }

    pub fn sums(self, events: &[Event], grace: i64) -> Vec<Event> {
        let of_key = |key| events.iter().copied().filter(|event| event.id % KEYS == key).collect();
        (0..KEYS).flat_map(|key| self.sums_of_key(of_key(key), grace)).collect()
    }

    fn sums_of_key(self, mut events: Vec<Event>, grace: i64) -> Vec<Event> {
        if let Self::Sliding(reach) | Self::Session(reach) = self {
            events.retain(|event| event.stamp <= event.time + reach + grace);
        }
        events.sort_by_key(|event| event.time);
        let times = events.iter().map(|event| event.time);
        let windows: BTreeSet<(i64, i64)> = match self {
            Self::Hopping { size, advance } => {
                (0..=times.max().unwrap_or(0)).step_by(advance as usize).map(|start| (start, start + size)).collect()
            }
            Self::Sliding(size) => {
                times.flat_map(|time| [(time - size).max(0), time + 1]).map(|start| (start, start + size)).collect()
            }
            Self::Session(gap) => events
                .chunk_by(|a, b| b.time - a.time <= gap)
                .map(|run| (run[0].time, run[run.len() - 1].time))
                .collect(),
        };
        let sum = |(start, end): (i64, i64)| {
            let inside = events.iter().filter(|event| match self {
                Self::Hopping { .. } => (start..end).contains(&event.time) && event.stamp < end + grace,
                _ => (start..=end).contains(&event.time),
            });
            let time = inside.clone().map(|event| event.time).max()?;
            Some(Event { id: inside.map(|event| event.id).sum(), time, stamp: time, window: Some((start, end)) })
        };
        windows.into_iter().filter_map(sum).collect()
    }
}

pub const JOINED: &str = "{id: 'coalesce(left.id, 0) * 1000003 + coalesce(right.id, 0)'}";

pub fn join(left: &[Event], right: &[Event], kind: &str, [before, after, grace]: [i64; 3]) -> Vec<Event> {
    let kept = before + after + grace;
    let meet = |l: &Event, r: &Event| {
        l.id % KEYS == r.id % KEYS
            && (l.time - before..=l.time + after).contains(&r.time)
            && l.stamp <= r.time + kept
            && r.stamp <= l.time + kept
    };
    let mut results = Vec::new();
    let mut result = |id, time, stamp| results.push(Event { id, time, stamp, window: None });
    let alone = |event: &Event| event.time.max(event.stamp - before.max(after) - grace);
    for l in left {
        let partners = right.iter().filter(|r| meet(l, r));
        partners.clone().for_each(|r| result(l.id * 1_000_003 + r.id, l.time.max(r.time), l.stamp.max(r.stamp)));
        if kind != "inner" && partners.clone().all(|r| r.stamp > l.time + after + grace) {
            result(l.id * 1_000_003, l.time, alone(l));
        }
    }
    for r in right.iter().filter(|_| kind == "outer") {
        if left.iter().filter(|l| meet(l, r)).all(|l| l.stamp > r.time + before + grace) {
            result(r.id, r.time, alone(r));
        }
    }
    results
}
