use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::oauth::{self, Login};
use crate::LogError;

/// The settings that users may not change, aliases included, grouped by the reason. A final dot makes a prefix.
const RESERVED: &[(&str, &[&str])] = &[
    ("the brokers are given by `--brokers`", &["bootstrap.servers", "metadata.broker.list"]),
    (
        "records could be lost, repeated or reordered",
        &[
            "acks",
            "request.required.acks",
            "enable.idempotence",
            "enable.gapless.guarantee",
            "retries",
            "message.send.max.retries",
            "max.in.flight",
            "max.in.flight.requests.per.connection",
            "queuing.strategy",
            "delivery.report.only.error",
            "message.timeout.ms",
            "delivery.timeout.ms",
        ],
    ),
    ("Rillway runs the transactions", &["transactional.id", "transaction.timeout.ms", "isolation.level"]),
    (
        "Rillway assigns partitions and keeps offsets itself",
        &[
            "group.",
            "auto.commit.",
            "offset.store.",
            "enable.auto.commit",
            "enable.auto.offset.store",
            "auto.offset.reset",
            "enable.partition.eof",
            "partition.assignment.strategy",
        ],
    ),
    ("keys must land where Java's producer puts them", &["partitioner"]),
    ("a misspelt topic must not be created", &["allow.auto.create.topics"]),
    (
        "queues are sized from `--memory`",
        &[
            "queued.min.messages",
            "queued.max.messages.kbytes",
            "queue.buffering.max.messages",
            "queue.buffering.max.kbytes",
        ],
    ),
    ("Rillway learns of outages from the client's log", &["log.queue", "log_level", "enabled_events"]),
];

/// A user's settings for every Kafka client of a process: credentials, TLS and tuning.
#[derive(Clone, Default)]
pub struct KafkaConfig {
    settings: BTreeMap<String, String>,
    /// The token for OAUTHBEARER, which all clones share.
    pub(super) login: Option<Arc<Login>>,
}

impl KafkaConfig {
    /// Reads `name=value` lines with librdkafka's names. No error shows a value.
    pub fn parse(text: &str) -> Result<Self, LogError> {
        let mut config = Self::default();
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                config.add(line).map_err(|why| LogError::Refused(format!("line {number}: {why}")))?;
            }
        }
        config.login = oauth::Settings::read(&config.settings).map_err(LogError::Refused)?.map(Login::new);
        Ok(config)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        // What does not look like a name may be a stray piece of a secret, so it is never shown.
        let (name, value) = line
            .split_once('=')
            .map(|(name, value)| (name.trim(), value.trim()))
            .filter(|(name, _)| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_')))
            .ok_or("expected `name=value`, with a name in lower case")?;
        if let Some(reason) = reserved(name) {
            return Err(format!("`{name}` cannot be set, because {reason}"));
        }
        let name = oauth::own_name(name).unwrap_or(name);
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => {}
            Err(_) if oauth::own_name(name).is_some() => {}
            Err(_) if name == "sasl.jaas.config" => {
                return Err("`sasl.jaas.config` is Java's; set `sasl.username` and `sasl.password`".into());
            }
            Err(_) if name.starts_with("ssl.truststore.") => {
                return Err(format!("`{name}` is Java's; name a PEM file in `ssl.ca.location`"));
            }
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                let shown = if name.contains('.') { format!("`{name}`") } else { "the name".into() };
                return Err(format!("{shown} is not a librdkafka setting"));
            }
            Err(_) => return Err(format!("the value of `{name}` is not valid, or this build does not support it")),
        }
        match self.settings.insert(name.into(), value.into()) {
            Some(_) => Err(format!("`{name}` is set twice")),
            None => Ok(()),
        }
    }

    /// The settings that are librdkafka's to read.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| oauth::own_name(name).is_none())
    }

    /// When each file of certificates or keys was last written, if it can be read.
    pub(super) fn certificate_times(&self) -> Vec<Option<SystemTime>> {
        let files = self.settings().filter(|(name, _)| name.starts_with("ssl.") && name.ends_with(".location"));
        files.map(|(_, path)| std::fs::metadata(path).and_then(|file| file.modified()).ok()).collect()
    }

    /// Removes secrets from text that librdkafka or a broker wrote.
    pub(super) fn redact(&self, text: &str) -> String {
        let marks = ["password", "passphrase", "secret", "key.pem", "oauthbearer.config"];
        self.settings()
            .filter(|(name, value)| !value.is_empty() && marks.iter().any(|mark| name.contains(mark)))
            .fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "[secret]"))
    }
}

fn reserved(name: &str) -> Option<&'static str> {
    // librdkafka also takes a topic's settings with this prefix.
    let name = name.trim_start_matches("topic.");
    let covers = |entry: &&str| name == *entry || entry.ends_with('.') && name.starts_with(entry);
    RESERVED.iter().find(|(_, names)| names.iter().any(covers)).map(|(reason, _)| *reason)
}

impl fmt::Debug for KafkaConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaConfig").field("names", &self.settings.keys()).finish_non_exhaustive()
    }
}
