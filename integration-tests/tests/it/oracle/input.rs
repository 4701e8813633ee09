//! Seeded input. Windows in the suite are 5 to 20 ms long, so that records often fall on their edges.

use fastrand::Rng;
use rillway_plan::TopicRole;
use rillway_record::{Format, Headers};
use serde_json::json;

use super::case::{Case, Message};

const RECORDS: usize = 80;

/// One is a prefix of another, and one is not ASCII, for the sake of results ordered by key.
const KEYS: [&str; 5] = ["a", "b", "ab", "é", "c"];

/// A whole minute, so that no input straddles two of Kafka Streams' store segments, which are dropped whole.
const RECENT: i64 = 1_700_000_040_000;

/// `usual` seeds, or as many as `RILLWAY_ORACLE_SEEDS` says.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("RILLWAY_ORACLE_SEEDS").map_or(usual, |count| count.parse().expect("a number of seeds"))
}

/// Random records for all of the case's inputs, and then a few so much later that all that is held back leaves.
pub fn random(case: &Case, seed: u64) -> Vec<Message> {
    let inputs = case.layout.topics.iter().filter(|topic| matches!(topic.role, TopicRole::Input { .. }));
    let topics: Vec<&str> = inputs.map(|topic| topic.name.as_str()).collect();
    let mut rng = Rng::with_seed(case.name.bytes().fold(seed, |mixed, byte| mixed.wrapping_mul(31) ^ u64::from(byte)));
    let keys = &KEYS[..rng.usize(2..=KEYS.len())];
    let (stride, disorder) = (rng.i64(1..=5), rng.u8(1..=5));
    // Windows near the epoch have rules of their own.
    let start = if seed.is_multiple_of(2) { 0 } else { RECENT };
    let (mut now, mut messages) = (start, Vec::new());
    for step in 0..RECORDS {
        now += if rng.u8(..30) == 0 { rng.i64(10..60) } else { rng.i64(0..=stride) };
        let lateness = match rng.u8(..10) {
            0 => rng.i64(0..40),
            chance if chance <= disorder => rng.i64(0..12),
            _ => 0,
        };
        let key = (rng.u8(..12) > 0).then(|| keys[rng.usize(..keys.len())]);
        let draft =
            Draft { step, topic: topics[rng.usize(..topics.len())], key, timestamp: (now - lateness).max(start) };
        let has_value = rng.u8(..8) > 0;
        messages.push(draft.fill(case, has_value, keys, &mut rng));
    }
    // Twice, as each jump reaches only as far as the next operator that holds records back.
    for (timestamp, topic) in
        [1000, 2000].into_iter().flat_map(|jump| topics.iter().map(move |topic| (now + jump, topic)))
    {
        messages.push(Draft { step: messages.len(), topic, key: Some("z"), timestamp }.fill(
            case,
            true,
            &["z"],
            &mut rng,
        ));
    }
    messages
}

/// Records written as `topic key timestamp n`. A `-` is a null key or value. Each has its id in the header `from`.
pub fn script(lines: &[&str]) -> Vec<Message> {
    let message = |(step, line): (usize, &&str)| {
        let [topic, key, timestamp, n] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("bad line: {line}") };
        let key = (key != "-").then_some(key);
        let value = n.parse::<i64>().ok().map(|n| json!({"id": format!("r{step}"), "n": n, "ref": key}).to_string());
        let (key, value, timestamp) = (key.map(Vec::from), value.map(Vec::from), timestamp.parse().unwrap());
        let mut headers = Headers::default();
        headers.push("from", Some(format!("r{step}").into()));
        Message { step, topic: topic.into(), key, value, timestamp, headers }
    };
    lines.iter().enumerate().map(message).collect()
}

struct Draft<'a> {
    step: usize,
    topic: &'a str,
    key: Option<&'a str>,
    timestamp: i64,
}

impl Draft<'_> {
    fn fill(self, case: &Case, has_value: bool, keys: &[&str], rng: &mut Rng) -> Message {
        let Self { step, topic, key, timestamp } = self;
        let formats = case.formats(topic);
        let key = key.map(|key| match formats.key {
            Format::Long => key.bytes().map(i64::from).sum::<i64>().to_be_bytes().into(),
            _ => key.into(),
        });
        let value = has_value.then(|| match formats.value {
            Format::Int => rng.i32(..).to_be_bytes().into(),
            Format::String => format!("té{step}").into(),
            _ => {
                let reference = (rng.u8(..8) > 0).then(|| keys[rng.usize(..keys.len())]);
                let tags: Vec<_> = (0..rng.u8(..4)).map(|_| keys[rng.usize(..keys.len())]).collect();
                let (n, at) = (rng.u8(..10), timestamp + rng.i64(-8..8));
                json!({"id": format!("r{step}"), "n": n, "ref": reference, "tags": tags, "at": at}).to_string().into()
            }
        });
        let mut headers = Headers::default();
        for turn in 0..rng.i8(-3..=2) {
            let value = (rng.u8(..6) > 0).then(|| format!("h{step}.{turn}").into());
            headers.push(["trace", "trace", "other"][rng.usize(..3)], value);
        }
        Message { step, topic: topic.into(), key, value, timestamp, headers }
    }
}
