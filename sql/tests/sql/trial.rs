//! Runs a script on record lines.

use rillway_engine::Driver;
use rillway_record::{Headers, RawRecord, RecordLine, json};
use rillway_topology::Topology;

pub const SKIP: &str = "SET 'on_error' = 'skip';";

pub fn read(script: &str) -> Result<Topology, String> {
    let files = [("functions.py".into(), include_str!("../../../topology/tests/topology/functions.py").into())].into();
    rillway_sql::read_files(script, "test.sql", &files).map_err(|error| error.to_string())
}

/// Declares a stream or table, such as `STREAM s`, over JSON in the topic of its own name.
pub fn declare(what: &str, columns: &str) -> String {
    let topic = what.rsplit(' ').next().unwrap();
    format!("CREATE {what} ({columns}) WITH (kafka_topic = '{topic}', value_format = 'JSON');\n")
}

pub struct Trial(pub Driver);

impl Trial {
    #[track_caller]
    pub fn new(script: &str) -> Self {
        let topology = read(script).unwrap_or_else(|error| panic!("{error}"));
        let functions = rillway_functions::Settings::allowing(&topology.logical().graph.functions);
        Self(Driver::with_functions(&topology.plan_lockstep(&[], false).unwrap(), &functions).unwrap())
    }

    /// A record is `TOPIC TIMESTAMP KEY VALUE`, with the last two in JSON.
    pub fn pipe(&mut self, record: &str) -> Result<(), String> {
        let [topic, timestamp, key, value] = record.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!("{record}") };
        let formats = self.0.program().formats_of(topic);
        let bytes = |text, format| RecordLine::bytes(&json::parse(text).unwrap(), format).unwrap();
        let (key, value, headers) = (bytes(key, &formats.key), bytes(value, &formats.value), &Headers::default());
        let record =
            RawRecord { key: key.as_deref(), value: value.as_deref(), timestamp: timestamp.parse().unwrap(), headers };
        self.0.pipe(topic, record).map_err(|error| error.to_string())
    }

    /// What has reached the topic `OUT`, each as `KEY VALUE`, with its window behind the key.
    pub fn output(&mut self) -> Vec<String> {
        let shown = |RecordLine { record, window, .. }| {
            let window = window.map(|it| format!("@{}..{}", it.start, it.end)).unwrap_or_default();
            format!("{}{window} {}", json::to_string(&record.key).unwrap(), json::to_string(&record.value).unwrap())
        };
        self.0.take_output().into_iter().filter(|line| line.topic == "OUT").map(shown).collect()
    }
}

#[track_caller]
pub fn run(script: &str, records: &[&str]) -> Vec<String> {
    let mut trial = Trial::new(script);
    for record in records {
        trial.pipe(record).unwrap_or_else(|error| panic!("{record}: {error}"));
    }
    trial.output()
}
