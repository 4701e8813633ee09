//! Sources and sinks.

use rillway_expr::Variable;
use rillway_plan::{Mistake, Sink, SinkTopic, Source, Start, StoreOptions, Topics};
use rillway_record::{Format, Formats, time};
use rillway_schema::{Envelope, EnvelopeReader};

use super::keys::{Key, Kind, Kind::*, key, names, required};
use super::lowering::{Flow, Lowering};
use super::tree::Yaml;
use super::{formats, stores, windows};
use crate::builder::Stream;

pub(super) const SOURCE: Kind = Section(&[KINDS, formats::KEYS, READING, stores::OPTIONS]);
const KINDS: &[Key] = &[
    key("stream", TOPICS, "The topics whose records are events."),
    key("table", TOPICS, "The topics whose records replace their keys' rows. A null value deletes the row."),
    key("global_table", TOPICS, "The topic of a table that every worker holds whole, for joins."),
];
const TOPICS: Kind =
    Either(&[Text, List(&Text), Section(&[&[required("pattern", Text, "A regular expression for whole names.")]])]);
const READING: &[Key] = &[
    key("envelope", Choice(|| Envelope::ALL.map(Envelope::name).into()), "What Connect or Debezium wraps rows in."),
    key("window", windows::WINDOWS, "The windows that the topic's keys have."),
    key("timestamp", Expression, "Event time, in epoch milliseconds or ISO 8601 text. By default the record's own."),
    key("start", Either(&[Choice(|| names(STARTS)), Text, Count]), "Where a new application begins; also a time."),
    key("repartition", Flag, "Always repartitions it before state, whatever its partitioner."),
];
const STARTS: &[(&str, Start)] = &[("earliest", Start::Earliest), ("latest", Start::Latest)];

pub(super) const SINK: Kind = Either(&[Text, Section(&[DESTINATIONS, formats::KEYS])]);
const DESTINATIONS: &[Key] =
    &[key("topic", Text, "The topic to write to."), key("topic_expr", Expression, "Computes each record's topic.")];

impl Lowering<'_> {
    pub fn source(&mut self, name: &str, yaml: &Yaml) -> Result<Flow, Mistake> {
        let fields = yaml.fields(SOURCE)?;
        let (kind, topics) = fields.exactly_one(KINDS)?;
        let (key, value) = self.formats(&fields)?;
        let formats = Formats { key, value, window: fields.optional("window", windows::of_source)? };
        let envelope = |yaml: &Yaml| {
            let envelope = yaml.choice("envelope", &Envelope::ALL.map(|envelope| (envelope.name(), envelope)))?;
            EnvelopeReader::new(envelope, &formats).map(|_| envelope).map_err(|error| yaml.mistake(error))
        };
        let source = Source {
            topics: read_topics(topics)?,
            envelope: fields.optional("envelope", envelope)?,
            formats,
            timestamp: fields.optional("timestamp", |yaml| self.value(yaml, Variable::RECORD))?,
            start: fields.optional("start", start)?.unwrap_or_default(),
            check: None,
            misplaced_keys: fields.optional("repartition", Yaml::flag)?.unwrap_or_default(),
        };
        let store = stores::options(&fields, StoreOptions::named(name))?;
        match kind {
            "stream" => {
                fields.refuse(stores::OPTIONS, "is for tables; a stream has no store")?;
                self.builder.stream(source).map(Flow::Stream)
            }
            "table" => self.builder.table(source, store).map(Flow::Table),
            _ => {
                fields.refuse(&["timestamp"], "does not apply to a global table, which takes no part in event time")?;
                self.builder.global_table(source, store).map(Flow::Global)
            }
        }
    }

    pub fn sink(&mut self, yaml: &Yaml, stream: Stream, of_table: bool) -> Result<Sink, Mistake> {
        let (topic, (key, value)) = if yaml.is_map() {
            let fields = yaml.fields(SINK)?;
            let topic = match fields.exactly_one(DESTINATIONS)? {
                ("topic", name) => SinkTopic::Named(name.topic()?),
                (_, expr) => {
                    SinkTopic::Computed(self.value(expr, &Variable::in_step(of_table, stream.window.is_some(), &[]))?)
                }
            };
            (topic, self.formats(&fields)?)
        } else {
            (SinkTopic::Named(yaml.topic()?), (Format::String, Format::Json))
        };
        Ok(Sink { topic, formats: Formats { key, value, window: None }, partitioner: None })
    }
}

fn read_topics(yaml: &Yaml) -> Result<Topics, Mistake> {
    if yaml.is_map() {
        let pattern = yaml.fields(TOPICS)?.need("pattern")?;
        return Topics::matching(pattern.text_of("a regular expression")?)
            .map_err(|mistake| mistake.or_at(Some(&pattern.span)));
    }
    let topic = |name: &Yaml| {
        name.topic().map_err(|mistake| match name.text_of("a topic") {
            Ok(text) if text.contains(['*', '+', '[', '|']) => {
                name.mistake("not a topic's name; for a pattern, write `{pattern: 'REGEX'}`")
            }
            _ => mistake,
        })
    };
    yaml.one_or_many().iter().map(topic).collect::<Result<_, _>>().map(Topics::Named)
}

fn start(yaml: &Yaml) -> Result<Start, Mistake> {
    let text = yaml.text_of("`earliest`, `latest` or a time")?;
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return yaml.choice("start", STARTS);
    }
    text.parse().or_else(|_| time::parse_timestamp(text)).map(Start::At).map_err(|error| yaml.mistake(error))
}
