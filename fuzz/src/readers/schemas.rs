//! Records in Avro and Protobuf, and Debezium's change events in those and in JSON. The first byte says which.
//!
//! The schemas are in `fuzz/schemas`. Those that records name by an id are in this process's own registry, in memory.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use rillway_record::{DataError, Decimal, FieldNames, Format, Formats, Object, RawRecord, Value, key};
use rillway_schema::{Declaration, Envelope, EnvelopeReader, Language};

use super::{Outcome, Reader, refusal};
use crate::samples;

const ROW_AVRO: &str = include_str!("../../schemas/row.avsc");
const ROW_PROTOBUF: &str = include_str!("../../schemas/row.proto");
const CHANGE_AVRO: &str = include_str!("../../schemas/change.avsc");
const CHANGE_PROTOBUF: &str = include_str!("../../schemas/change.proto");
const CHANGE_JSON: &str = include_str!("../../schemas/change.json");

type Generate = Box<dyn Fn(&mut Rng) -> Vec<u8>>;

struct Topic {
    format: Format,
    envelope: Option<EnvelopeReader>,
    /// Whether `format` can write the rows that are read. Only Avro's writer knows Connect's types.
    writes_rows: bool,
    generate: Generate,
}

impl Topic {
    fn of_rows(writer: Format, reader: Format) -> Self {
        Self { format: reader, envelope: None, writes_rows: true, generate: written_by(writer, row) }
    }

    fn of_changes(format: Format) -> Result<Self> {
        let formats = Formats { value: format.clone(), ..Formats::default() };
        let envelope = Some(EnvelopeReader::new(Envelope::Debezium, &formats)?);
        let generate: Generate = match &format {
            Format::Json => Box::new(json_change),
            other => written_by(other.clone(), change),
        };
        Ok(Self { writes_rows: format.name() == Language::Avro.name(), format, envelope, generate })
    }

    fn read(&self, bytes: &[u8], wanted: &FieldNames) -> Result<Value, DataError> {
        match &self.envelope {
            Some(envelope) => envelope.value_of(RawRecord::new(None, Some(bytes), 0), wanted, None),
            None => self.format.decode(Some(bytes), wanted),
        }
    }

    /// Field by field, since an object that still has its bytes would only be copied.
    fn write(&self, row: Object) -> Result<Vec<u8>, DataError> {
        let mut fields = row.entries()?;
        for (name, value) in &mut fields {
            // This prefers what was read ahead, which must agree with what reading the whole record gives.
            *value = row.get(name)?.into_owned();
        }
        let mut value = Value::Object(Object::from_iter(fields));
        if self.envelope.is_some() {
            value = object([("op", "c".into()), ("after", value)]);
        }
        let mut bytes = Vec::new();
        self.format.append(&value, &mut bytes)?;
        Ok(bytes)
    }
}

pub struct Schemas {
    topics: Vec<Topic>,
    wanted: FieldNames,
}

impl Schemas {
    pub fn new() -> Result<Self> {
        let (avro, protobuf) = (plain(Language::Avro, ROW_AVRO)?, plain(Language::Protobuf, ROW_PROTOBUF)?);
        // A later version, which renames one field and adds two with defaults.
        let since = r#"{"name": "since", "type": {"type": "int", "logicalType": "date"}, "default": 1}"#;
        let marks = r#"{"name": "marks", "type": {"type": "array", "items": "string"}, "default": ["a"]}"#;
        let later = ROW_AVRO
            .replace(r#"{"name": "note","#, &format!(r#"{since}, {{"name": "remark", "aliases": ["note"],"#))
            .replace(r#"{"name": "next","#, &format!(r#"{marks}, {{"name": "next","#));
        let topics = vec![
            Topic::of_rows(avro.clone(), avro),
            Topic::of_rows(protobuf.clone(), protobuf),
            Topic::of_rows(registered(Language::Avro, ROW_AVRO)?, registered(Language::Avro, &later)?),
            Topic::of_changes(plain(Language::Avro, CHANGE_AVRO)?)?,
            Topic::of_changes(registered(Language::Protobuf, CHANGE_PROTOBUF)?)?,
            Topic::of_changes(Format::Json)?,
        ];
        Ok(Self { topics, wanted: ["name", "at", "counts", "labels"].into_iter().map(Into::into).collect() })
    }
}

impl Reader for Schemas {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let which = random.usize(..self.topics.len());
        [vec![which as u8], (self.topics[which].generate)(random)].concat()
    }

    fn words(&self) -> Vec<Vec<u8>> {
        let words = samples::words([CHANGE_JSON, "null schema payload op before __debezium_unavailable_value"]);
        [words, samples::encoded_integers()].concat()
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let (which, bytes) = input.split_first().ok_or("it is empty")?;
        let topic = &self.topics[usize::from(*which) % self.topics.len()];
        let value = topic.read(bytes, &self.wanted).map_err(refusal)?;
        // Equal values are equal keys, and to make a key reads every field.
        let expected = key::encode(&value).map_err(refusal)?;
        let row = match value {
            Value::Object(row) if topic.writes_rows => row,
            _ => return Ok(()),
        };
        match topic.write(row) {
            Ok(written) => {
                let again = topic.read(&written, &FieldNames::default());
                assert_eq!(again.and_then(|value| key::encode(&value)), Ok(expected), "a row changed");
            }
            // Reading takes a decimal with more digits than its schema allows, and writing does not.
            Err(error) => assert!(error.to_string().contains("a decimal"), "a row cannot be written: {error}"),
        }
        Ok(())
    }
}

fn plain(language: Language, schema: &str) -> Result<Format> {
    Ok(Declaration { schema: Some(schema.into()), plain: true, ..Declaration::of(language) }.build()?)
}

/// It registers the schema at once, so that a saved input's id means the same when it is replayed.
fn registered(language: Language, schema: &str) -> Result<Format> {
    let declared = Declaration { schema: Some(schema.into()), ..Declaration::of(language) };
    let format = declared.build()?.for_topic("rows", false);
    if let Format::Schema(built) = &format {
        built.ready_to_write()?;
    }
    Ok(format)
}

fn written_by(format: Format, make: fn(&mut Rng) -> Value) -> Generate {
    Box::new(move |random: &mut Rng| {
        let mut bytes = Vec::new();
        format.append(&make(random), &mut bytes).expect("what is generated fits its schema");
        bytes
    })
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(Object::from_iter(fields))
}

fn few<T>(random: &mut Rng, item: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..3)).map(|_| item(random)).collect()
}

/// Now and then more than a decimal of 38 digits has.
fn blob(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(..20)).map(|_| random.u8(..)).collect()
}

/// It fits both `row.avsc` and `row.proto`.
fn row(random: &mut Rng) -> Value {
    let decimal = |scale: u32, random: &mut Rng| Value::from(Decimal::new(samples::integer(random).into(), scale));
    let labels = few(random, |random| (random.i8(..).to_string(), Value::from(samples::text(random))));
    // Long chains come close to the limit on nesting, and damage does the rest.
    let links = samples::repeats(random).min(90);
    object([
        ("id", samples::integer(random).into()),
        ("small", (samples::integer(random) as i32).into()),
        ("large", (samples::integer(random) & i64::MAX).into()),
        ("ratio", f64::from(samples::float(random) as f32).into()),
        ("flag", random.bool().into()),
        ("name", samples::text(random).into()),
        ("note", random.bool().then(|| samples::text(random)).into()),
        ("blob", Value::Bytes(blob(random).into())),
        ("size", samples::pick(&["S", "M", "L"], random).into()),
        ("uuid", format!("{:032x}", random.u128(..)).into()),
        ("price", decimal(2, random)),
        ("cost", decimal(2, random)),
        ("exact", decimal(random.u32(..60), random)),
        ("day", Value::Date(random.i32(-700_000..2_900_000))),
        ("at", Value::of_nanos(i128::from(samples::integer(random)) * 1000).into()),
        ("counts", few(random, |random| Value::Int(samples::integer(random))).into()),
        ("labels", Object::from_iter(labels).into()),
        ("tree", (0..links).fold(tree(random, 2), |next, _| object([("next", next)]))),
    ])
}

fn tree(random: &mut Rng, depth: usize) -> Value {
    let content: (&str, Value) = match random.u8(..3) {
        0 => ("number", samples::integer(random).into()),
        1 => ("number", samples::float(random).into()),
        _ => ("text", samples::text(random).into()),
    };
    let Some(depth) = depth.checked_sub(1) else { return object([content]) };
    let named = Object::from_iter(few(random, |random| (samples::text(random), tree(random, depth))));
    object([content, ("children", few(random, |random| tree(random, depth)).into()), ("named", named.into())])
}

fn operation(random: &mut Rng) -> &'static str {
    ["c", "c", "r", "u", "u", "d"][random.usize(..6)]
}

/// It fits both `change.avsc` and `change.proto`, in the plain types that Connect's own are made of.
fn change(random: &mut Rng) -> Value {
    let label =
        |random: &mut Rng| object([("key", samples::text(random).into()), ("value", samples::integer(random).into())]);
    let columns = object([
        ("name", samples::text(random).into()),
        ("day", (samples::integer(random) as i32).into()),
        ("at", samples::integer(random).into()),
        ("price", Value::Bytes(blob(random).into())),
        ("exact", object([("scale", random.i32(-50..300).into()), ("value", Value::Bytes(blob(random).into()))])),
        ("labels", few(random, label).into()),
    ]);
    let before = if random.bool() { columns.clone() } else { Value::Null };
    object([("before", before), ("after", columns), ("op", operation(random).into())])
}

/// As Connect's `JsonConverter` writes it, with or without its schema.
fn json_change(random: &mut Rng) -> Vec<u8> {
    let [price, units] = [blob(random), blob(random)].map(|bytes| BASE64_STANDARD.encode(bytes));
    let price = if random.bool() { serde_json::Value::from(price) } else { samples::float(random).into() };
    let (scale, counts) = (random.i32(-50..300), few(random, samples::float));
    let [day, nanos] = [samples::integer(random), samples::integer(random)];
    let labels = if random.bool() { serde_json::json!({"a": nanos}) } else { serde_json::json!([[day, nanos]]) };
    let (name, at, op) = (samples::text(random), samples::text(random), operation(random));
    let event = serde_json::json!({"op": op, "after": {
        "name": name, "day": day, "at": at, "price": price, "exact": {"scale": scale, "value": units},
        "counts": counts, "labels": labels,
    }});
    match random.u8(..4) {
        0 => event.to_string().into_bytes(),
        _ => format!(r#"{{"schema":{CHANGE_JSON},"payload":{event}}}"#).into_bytes(),
    }
}
