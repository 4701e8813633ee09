//! `topics`, and the formats that `produce` and `consume` use.

use anyhow::Result;
use clap::{Args, Subcommand};
use rillway_proto::admin::{MAX_PARTITIONS, NewTopic, PartitionBounds};
use rillway_record::time::parse_duration;
use rillway_record::{Format, Formats};
use serde_json::json;

use super::Cluster;
use crate::cli::output::{self, counted};
use crate::cli::registry::RegistryFlags;

#[derive(Args)]
pub struct Topics {
    #[command(subcommand)]
    action: TopicAction,
}

#[derive(Subcommand)]
enum TopicAction {
    /// Create a topic, unless it exists with as many partitions
    Create {
        /// Its name
        name: String,
        /// How many partitions it has
        #[arg(long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_PARTITIONS.into()))]
        partitions: u32,
        /// Keep only each key's last value, as suits a table
        #[arg(long)]
        compact: bool,
        /// How long it keeps records, or `forever` [default: the log's]
        #[arg(long, value_name = "DURATION", value_parser = retention)]
        retention: Option<i64>,
        /// How many brokers hold each partition [default: Kafka's]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        replication: Option<u16>,
    },
    /// List the topics
    List,
    /// Show the offsets that a topic's partitions hold
    Describe {
        /// Its name
        name: String,
    },
}

fn retention(text: &str) -> Result<i64> {
    Ok(if text == "forever" { -1 } else { parse_duration(text)?.as_millis().try_into()? })
}

impl Topics {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        match self.action {
            TopicAction::Create { name, partitions, compact, retention, replication } => {
                let topic = NewTopic { name, partitions, compact, retention_ms: retention, replication };
                cluster.show(client.create_topic(&topic).await?, |answer| {
                    let state = if answer.created { "is created" } else { "already exists" };
                    output::line(format_args!("{} {state}, with {}", topic.name, counted(partitions, "partition")))
                })
            }
            TopicAction::List => {
                let topics = client.topics().await?;
                let list = topics.iter().map(|(name, partitions)| json!({"name": name, "partitions": partitions}));
                let rows = topics.iter().map(|(name, partitions)| [name.clone(), partitions.to_string()]);
                cluster.show(Vec::from_iter(list), |_| output::table(["TOPIC", "PARTITIONS"], rows))
            }
            TopicAction::Describe { name } => cluster.show(client.topic(&name).await?, |topic| {
                let row = |at: &PartitionBounds| [at.partition.to_string(), at.start.to_string(), at.end.to_string()];
                output::table(["PARTITION", "START", "END"], topic.partitions.iter().map(row))
            }),
        }
    }
}

#[derive(Args)]
pub struct FormatFlags {
    /// string, bytes, int, long, double, json, avro, protobuf or json_schema [default: as an application uses the topic, or string]
    #[arg(long, value_name = "FORMAT")]
    key_format: Option<Format>,
    /// The same for values [default: as an application uses the topic, or json]
    #[arg(long, value_name = "FORMAT")]
    value_format: Option<Format>,
    #[command(flatten)]
    registry: RegistryFlags,
}

impl FormatFlags {
    pub fn over(self, formats: Formats, topic: &str) -> Result<Formats> {
        self.registry.install()?;
        let (key, value) = (self.key_format.unwrap_or(formats.key), self.value_format.unwrap_or(formats.value));
        Ok(rillway_schema::usable(Formats { key, value, window: formats.window }, topic))
    }
}
