use base64::prelude::{BASE64_STANDARD, Engine};
pub use rillway_record::MAX_PARTITIONS;
use rillway_record::{Formats, Header, Headers, Offset, Partition, RawRecord};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The most records in one request to write to a topic.
pub const MAX_PRODUCE_RECORDS: usize = 100_000;
pub const MAX_CONSUME_RECORDS: u32 = 50_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTopic {
    pub name: String,
    pub partitions: u32,
    #[serde(default)]
    pub compact: bool,
    /// -1 keeps records for ever. Absent leaves it to the log.
    pub retention_ms: Option<i64>,
    pub replication: Option<u16>,
}

impl NewTopic {
    pub fn new(name: impl Into<String>, partitions: u32) -> Self {
        Self { name: name.into(), partitions, compact: false, retention_ms: None, replication: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TopicCreated {
    /// False when it was already there, with the same partition count.
    pub created: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TopicDescription {
    pub name: String,
    pub partitions: Vec<PartitionBounds>,
    /// How a submitted application writes it, or else reads it.
    #[schema(value_type = Option<Object>)]
    pub formats: Option<Formats>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PartitionBounds {
    pub partition: Partition,
    pub start: Offset,
    /// Past everything written, open transactions included.
    pub end: Offset,
}

/// Bytes, which JSON carries as base64.
#[derive(Debug, Clone, Default, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = String, format = Byte)]
pub struct Base64(pub Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        decoded.map(Self).map_err(|error| de::Error::custom(format_args!("not valid base64: {error}")))
    }
}

/// A record as the log holds it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WireRecord {
    pub key: Option<Base64>,
    pub value: Option<Base64>,
    /// Epoch milliseconds.
    pub timestamp: i64,
    /// Pairs of a name and a value in base64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Vec<Option<String>>>)]
    pub headers: Vec<(String, Option<Base64>)>,
}

impl From<RawRecord<'_>> for WireRecord {
    fn from(raw: RawRecord<'_>) -> Self {
        let owned = |bytes: Option<&[u8]>| bytes.map(|bytes| Base64(bytes.to_vec()));
        let headers = raw.headers.iter().map(|header| (header.name.to_string(), owned(header.value.as_deref())));
        Self { key: owned(raw.key), value: owned(raw.value), timestamp: raw.timestamp, headers: headers.collect() }
    }
}

impl WireRecord {
    /// Lends the record in the form that formats and the log take.
    pub fn with_raw<T>(&self, use_raw: impl FnOnce(RawRecord<'_>) -> T) -> T {
        let header = |(name, value): &(String, Option<Base64>)| Header {
            name: name.as_str().into(),
            value: value.as_ref().map(|bytes| bytes.0.clone()),
        };
        let headers: Headers = self.headers.iter().map(header).collect();
        let [key, value] = [&self.key, &self.value].map(|part| part.as_ref().map(|bytes| bytes.0.as_slice()));
        use_raw(RawRecord { key, value, timestamp: self.timestamp, headers: &headers })
    }
}

/// At most [`MAX_PRODUCE_RECORDS`], in a body of at most [`MAX_BODY_BYTES`](super::MAX_BODY_BYTES).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Produce {
    pub records: Vec<WireRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Produced {
    /// All were acknowledged by the log.
    pub records: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Position {
    pub partition: Partition,
    /// The next offset to read.
    pub offset: Offset,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Consume {
    /// The partitions to read. Empty reads all, from their starts.
    pub from: Vec<Position>,
    /// 10,000 by default, and at most [`MAX_CONSUME_RECORDS`].
    pub limit: Option<u32>,
    /// How long to wait for a record when every partition is at its end; at most 10,000.
    pub wait_ms: u64,
    /// Begin each partition no earlier than at its first record of this time or later, in epoch milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Consumed {
    /// In order within each partition.
    pub records: Vec<ConsumedRecord>,
    /// The `from` of the next page.
    pub next: Vec<Position>,
    /// No committed record is known to follow. To be sure of seeing every commit up to some moment,
    /// read until `next` reaches the ends that the topic's description gave then.
    pub at_end: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
pub struct LatestQuery {
    /// 20 by default, and at most 100.
    pub limit: Option<u32>,
}

/// A glimpse of a topic's end.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Latest {
    /// Oldest first.
    pub records: Vec<LatestRecord>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LatestRecord {
    pub partition: Partition,
    pub offset: Offset,
    /// A record line, read as the applications that use the topic would.
    #[schema(value_type = Object)]
    pub record: Box<serde_json::value::RawValue>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConsumedRecord {
    pub partition: Partition,
    pub offset: Offset,
    pub record: WireRecord,
}
