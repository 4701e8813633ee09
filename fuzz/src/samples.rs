//! Values that lie near the edges of their types, and the repository's own sample files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fastrand::Rng;
use rillway_plan::Plan;
use rillway_proto::release::StoredPlan;
use rillway_record::envelope::Versioned;
use rillway_record::{Object, Value, Window, WindowKind};
use rillway_topology::Topology;
use serde::{Deserialize, Serialize};

/// A little above the limits on a record and on a topology file.
pub const MAX_BYTES: usize = 1_100_000;
pub const FIELDS: [&str; 8] = ["id", "n", "ref", "tags", "at", "user", "items", "é"];

pub fn pick<'a>(choices: &'a [impl AsRef<str>], random: &mut Rng) -> &'a str {
    choices[random.usize(..choices.len())].as_ref()
}

pub fn integer(random: &mut Rng) -> i64 {
    const EDGES: [i64; 10] =
        [0, 100, 10_000, 1_000_000, 1 << 31, 1 << 32, 1 << 53, 1_700_000_000_000, 253_402_300_799_999, i64::MAX];
    let magnitude = match random.u8(..4) {
        0 => random.i64(..) >> random.u8(..64),
        1 => EDGES[random.usize(..EDGES.len())].wrapping_add(random.i64(-1..=1)),
        _ => return random.i64(-2..12),
    };
    if random.u8(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// Integers as rows, keys and both versions of envelopes hold them.
pub fn encoded_integers() -> Vec<Vec<u8>> {
    let encodings = |seed| {
        let (number, mut varint) = (integer(&mut Rng::with_seed(seed)), Vec::new());
        rillway_record::write_int(number, &mut varint);
        [varint, rillway_record::key::ordered(number).into(), [&[253][..], &number.to_le_bytes()].concat()]
    };
    // Lengths of many megabytes.
    (0..100).flat_map(encodings).chain([vec![0xff, 0xff, 0xff, 0x7f], vec![252, 0, 0, 0, 0x30]]).collect()
}

/// Mostly few, sometimes past the limits on nesting, and seldom enough to fill the input.
pub fn repeats(random: &mut Rng) -> usize {
    match random.u16(..500) {
        0 => MAX_BYTES,
        1..10 => random.usize(1000..5000),
        10..150 => random.usize(20..130),
        _ => random.usize(2..5),
    }
}

/// The words of these texts, with the punctuation of JSON, SQL and YAML, and some odd texts and numbers.
pub fn words<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    const MARKS: [&str; 30] = [
        "(", ")", "[", "]", "{", "}", ",", ": ", "'", "\"", "\\", "\n", "\r\n", "\t", " ", "-", "- ", "--", "/*", "#",
        "&a ", "*a", "!", "|", ">", "::", ".", "%", "\u{feff}", "\n---\n",
    ];
    let words = texts.into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let odd = (0..60).map(Rng::with_seed).flat_map(|mut it| [text(&mut it), integer(&mut it).to_string()]);
    words.chain(MARKS).map(Vec::from).chain(odd.map(Vec::from)).collect()
}

pub fn float(random: &mut Rng) -> f64 {
    const EDGES: [f64; 8] = [-0.0, 0.5, 1e19, 1e308, 5e-324, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    match random.u8(..3) {
        0 => f64::from_bits(random.u64(..)),
        1 => EDGES[random.usize(..EDGES.len())],
        _ => integer(random) as f64 / 4.0,
    }
}

pub fn text(random: &mut Rng) -> String {
    #[rustfmt::skip]
    const PARTS: [&str; 40] = [
        "", "a", "b", " ", "é", "ß", "İ", "e\u{301}", "日本", "😀", "\0", "\n", "\"", "'", "\\", "%", "_", ",", "-1", "1e9",
        "2024-03-09", "9999-12-31T23:59:59.999Z", "-009999-01-01", "14:00:00+25:99", "%Y-%m-%d", "%999f", "%s", "{}",
        "{:>999}", "{0}", "(a*)*", "\\1", "[a-", "\\pL{99}", "year", "ms", "1h30m", "1 day", "Europe/Berlin", "g",
    ];
    (0..random.choice([1, 1, 1, 2, 4]).unwrap_or(1)).map(|_| pick(&PARTS, random)).collect()
}

pub fn value(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 10 } else { 16 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 | 3 => integer(random).into(),
        4 => float(random).into(),
        5 => Value::BigInt("-18446744073709551616".into()),
        6 => text(random).into(),
        7 => Value::Bytes((0..random.usize(..6)).map(|_| random.u8(..)).collect()),
        8 => Value::Timestamp(integer(random)),
        9 => Value::Date(integer(random) as i32),
        10 | 11 => Value::List((0..random.usize(..4)).map(|_| value(random, depth - 1)).collect()),
        12 => Value::windowed(text(random).into(), Window { start: integer(random), end: 9 }, WindowKind::Session),
        13 => rillway_record::json::parse(&json(random, depth)).unwrap_or_default(),
        _ => object(random, depth - 1),
    }
}

pub fn object(random: &mut Rng, depth: usize) -> Value {
    let field = |name: &'static str| (random.u8(..4) > 0).then(|| (name, value(random, depth)));
    FIELDS.into_iter().filter_map(field).collect::<Object>().into()
}

/// Valid JSON, with repeated names, escapes, and numbers that no value can hold.
pub fn json(random: &mut Rng, depth: usize) -> String {
    const ODD: [&str; 9] =
        ["null", "true", "-0", "1E+2", "1e999", "0.10", "18446744073709551616", r#""\ud83d\ude00""#, r#""\ud83d""#];
    let many = |random: &mut Rng, item: &dyn Fn(&mut Rng) -> String| {
        (0..random.usize(..5)).map(|_| item(random)).collect::<Vec<_>>().join(pick(&[",", " ,\n"], random))
    };
    match random.u8(..if depth == 0 { 4 } else { 10 }) {
        0 => pick(&ODD, random).into(),
        1 => integer(random).to_string(),
        2 => serde_json::Value::from(float(random)).to_string(),
        3 => serde_json::Value::from(text(random)).to_string(),
        4 => format!("[{}]", many(random, &|random| json(random, depth - 1))),
        5 if random.u8(..8) == 0 => {
            let (open, close) = if random.bool() { ("[", "]") } else { ("{\"n\":", "}") };
            let levels = repeats(random).min(20_000);
            format!("{}{}{}", open.repeat(levels), json(random, 0), close.repeat(levels))
        }
        _ => {
            let field = |random: &mut Rng| format!("\"{}\":{}", pick(&FIELDS, random), json(random, depth - 1));
            format!("{{{}}}", many(random, &field))
        }
    }
}

/// The texts of the files with this extension in and below a folder of the repository, by path.
pub fn files(folder: &str, extension: &str) -> Result<Vec<String>> {
    let (mut open, mut found) = (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)], Vec::new());
    while let Some(folder) = open.pop() {
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let path: PathBuf = entry?.path();
            if path.is_dir() {
                open.push(path);
            } else if path.extension().is_some_and(|own| own == extension) {
                found.push(path);
            }
        }
    }
    found.sort();
    found.iter().map(|path| Ok(fs::read_to_string(path)?)).collect()
}

/// Topology files that have every kind of step between them.
pub fn topologies() -> Result<Vec<String>> {
    files("integration-tests/oracle", "yaml")
}

pub fn plans(files: &[String]) -> Result<Vec<Plan>> {
    files.iter().map(|file| Ok(Topology::from_yaml(file, "file")?.plan_offline(2, &[])?)).collect()
}

/// A plan in an envelope of its own. It is written as it is within Raft's entries and a worker's assignment.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct LonePlan(StoredPlan);

impl Versioned for LonePlan {
    const NAME: &'static str = "a plan";
}

impl From<Plan> for LonePlan {
    fn from(plan: Plan) -> Self {
        Self(StoredPlan::Current(plan))
    }
}

/// A record of the shape that the sample topologies read, or now and then of any shape.
pub fn record(random: &mut Rng, timestamp: i64) -> (Option<String>, Option<String>) {
    let key = |random: &mut Rng| pick(&["a", "b", "é"], random);
    let value = match random.u8(..12) {
        0 => None,
        1 => Some(json(random, 2)),
        _ => {
            let (n, tags) = (random.u8(..10), [key(random), key(random)]);
            Some(serde_json::json!({"id": "r", "n": n, "ref": key(random), "tags": tags, "at": timestamp}).to_string())
        }
    };
    ((random.u8(..12) > 0).then(|| key(random).into()), value)
}
