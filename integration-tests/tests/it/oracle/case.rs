//! The suite's topologies, and Rillway's output for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rillway_engine::{Batching, Driver};
use rillway_plan::Layout;
use rillway_record::{Formats, Headers, RawRecord, RecordLine};
use rillway_topology::Topology;

/// A record on a topic.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    /// The index of the input record that it is, or that caused it.
    pub step: usize,
    pub topic: String,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: i64,
    pub headers: Headers,
}

impl Message {
    fn raw(&self) -> RawRecord<'_> {
        let Self { key, value, timestamp, headers, .. } = self;
        RawRecord { key: key.as_deref(), value: value.as_deref(), timestamp: *timestamp, headers }
    }
}

pub struct Case {
    /// Its folder and file, as in `joins/stream-table-left`.
    pub name: String,
    pub text: String,
    pub layout: Layout,
    topology: Topology,
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("oracle")
}

pub fn files(extension: &str) -> Vec<PathBuf> {
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let groups = list(folder()).filter(|path| path.is_dir());
    let mut files: Vec<_> = groups.flat_map(list).filter(|path| path.extension() == Some(extension.as_ref())).collect();
    files.sort();
    files
}

pub fn names() -> Vec<String> {
    let name = |path: &PathBuf| path.strip_prefix(folder()).unwrap().with_extension("").display().to_string();
    files("yaml").iter().map(name).collect()
}

impl Case {
    pub fn named(name: &str) -> Self {
        Self::new(name, fs::read_to_string(folder().join(name).with_extension("yaml")).unwrap())
    }

    pub fn new(name: &str, text: String) -> Self {
        let topology = Topology::from_yaml(&text, name).unwrap_or_else(|error| panic!("{error}"));
        let layout =
            Driver::new(&topology.plan_lockstep(&topics_for_patterns(), false).unwrap()).unwrap().layout().clone();
        Self { name: name.into(), text, layout, topology }
    }

    pub fn selected() -> Vec<Self> {
        let only = env::var("RILLWAY_ORACLE_ONLY").unwrap_or_default();
        let cases: Vec<_> = names().iter().filter(|name| name.contains(&only)).map(|name| Self::named(name)).collect();
        assert!(!cases.is_empty(), "no topology's name holds `{only}`");
        cases
    }

    fn driver(&self, cached: bool) -> Driver {
        Driver::new(&self.topology.plan_lockstep(&topics_for_patterns(), cached).unwrap()).unwrap()
    }

    /// Processes each record to the end before the next, as Kafka Streams' test driver does.
    pub fn one_by_one(&self, input: &[Message]) -> Vec<Message> {
        let (mut driver, mut output) = (self.driver(false), Vec::new());
        for message in input {
            let piped = driver.pipe(&message.topic, message.raw());
            piped.unwrap_or_else(|error| panic!("{} failed at {}: {error}", self.name, self.show(message)));
            output.extend(take_output(&mut driver, message.step));
        }
        output
    }

    /// Lets all records arrive at once. Every output has step 0.
    pub fn together(&self, input: &[Message], batching: Batching, cached: bool) -> (Vec<Message>, Driver) {
        let mut driver = self.driver(cached);
        let records: Vec<_> = input.iter().map(|message| (message.topic.as_str(), message.raw())).collect();
        driver.pipe_together(&records, batching).unwrap_or_else(|error| panic!("{} failed: {error}", self.name));
        (take_output(&mut driver, 0), driver)
    }

    pub fn formats(&self, topic: &str) -> Formats {
        self.layout.topic(topic).and_then(|topic| topic.formats.clone()).unwrap_or_default()
    }

    pub fn line(&self, message: &Message) -> RecordLine {
        RecordLine::from_raw(&message.topic, message.raw(), &self.formats(&message.topic))
    }

    pub fn show(&self, message: &Message) -> String {
        format!("step {}: {}", message.step, self.line(message).to_json().unwrap())
    }

    /// Where the first sink that differs begins to, with the step at which it does.
    pub fn difference(&self, expected: &[Message], actual: &[Message]) -> Option<(usize, String)> {
        let (expected, actual) = (by_sink(expected), by_sink(actual));
        expected.keys().chain(actual.keys()).find_map(|sink| {
            let [expected, actual] = [&expected, &actual].map(|side| side.get(sink).cloned().unwrap_or_default());
            let first = (0..expected.len().max(actual.len())).find(|at| expected.get(*at) != actual.get(*at))?;
            let step = [&expected, &actual].iter().filter_map(|side| Some(side.get(first)?.step)).min()?;
            let [expected, actual] = [expected, actual].map(|side| self.list(side[first..].iter().take(4).copied()));
            Some((step, format!("from record {first} of `{sink}`, expected\n{expected}but got\n{actual}")))
        })
    }

    pub fn list<'a>(&self, messages: impl IntoIterator<Item = &'a Message>) -> String {
        messages.into_iter().map(|message| format!("  {}\n", self.show(message))).collect()
    }
}

fn topics_for_patterns() -> [String; 3] {
    ["clicks-east", "clicks-west", "old-clicks-north"].map(String::from)
}

fn by_sink(messages: &[Message]) -> BTreeMap<&str, Vec<&Message>> {
    let mut sinks = BTreeMap::<_, Vec<_>>::new();
    messages.iter().for_each(|message| sinks.entry(message.topic.as_str()).or_default().push(message));
    sinks
}

fn take_output(driver: &mut Driver, step: usize) -> Vec<Message> {
    let mut output = Vec::new();
    for outbox in driver.take_raw_output() {
        output.extend(outbox.iter().map(|(topic, _, raw)| Message {
            step,
            topic: outbox.topics()[topic].to_string(),
            key: raw.key.map(Vec::from),
            value: raw.value.map(Vec::from),
            timestamp: raw.timestamp,
            headers: raw.headers.clone(),
        }));
    }
    output
}
