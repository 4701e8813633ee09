//! Sources and sinks.

use rillway_expr::Variable;
use rillway_plan::{Mistake, Sink, SinkTopic, Source, Start, StoreOptions, Topics};
use rillway_record::{Format, Formats, WindowKind, time};
use rillway_schema::{Envelope, EnvelopeReader};

use super::expressions::variables;
use super::pipelines::{Flow, Lowering};
use super::stores;
use super::tree::Yaml;
use crate::builder::Stream;

const KINDS: [&str; 3] = ["stream", "table", "global_table"];

impl Lowering<'_> {
    pub fn source(&mut self, name: &str, yaml: &Yaml) -> Result<Flow, Mistake> {
        let fields = yaml.fields(
            &[
                &KINDS[..],
                &["key_format", "value_format", "envelope", "window", "timestamp", "start", "repartition"],
                &stores::OPTIONS,
            ]
            .concat(),
        )?;
        let (kind, topics) = fields.exactly_one(&KINDS)?;
        let (key, value) = self.formats(&fields)?;
        let formats = Formats { key, value, window: fields.optional("window", window_kind)? };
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
        match KINDS[kind] {
            "stream" => {
                fields.refuse(&stores::OPTIONS, "is for tables; a stream has no store")?;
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
            let fields = yaml.fields(&["topic", "topic_expr", "key_format", "value_format"])?;
            let topic = match fields.exactly_one(&["topic", "topic_expr"])? {
                (0, name) => SinkTopic::Named(name.topic()?),
                (_, expr) => SinkTopic::Computed(self.value(expr, &variables(of_table, stream.window.is_some(), &[]))?),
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
        let pattern = yaml.fields(&["pattern"])?.need("pattern")?;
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

/// It takes what an aggregation's `window` takes, so one anchor can serve both. Only the kind and the size matter.
fn window_kind(yaml: &Yaml) -> Result<WindowKind, Mistake> {
    let fields = yaml.fields(&["tumbling", "hopping", "sliding", "session", "advance", "grace"])?;
    let (_, length) = fields.exactly_one(&["tumbling", "hopping", "sliding", "session"])?;
    match length.millis()? {
        _ if fields.get("session").is_some() => Ok(WindowKind::Session),
        0 if fields.get("sliding").is_none() => Err(length.mistake("a window must be longer than 0")),
        size => Ok(WindowKind::Time { size }),
    }
}

fn start(yaml: &Yaml) -> Result<Start, Mistake> {
    let text = yaml.text_of("`earliest`, `latest` or a time")?;
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return yaml.choice("start", &[("earliest", Start::Earliest), ("latest", Start::Latest)]);
    }
    text.parse().or_else(|_| time::parse_timestamp(text)).map(Start::At).map_err(|error| yaml.mistake(error))
}
