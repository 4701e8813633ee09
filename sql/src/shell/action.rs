//! What a statement asks for.

use rillway_record::{Formats, Record};

use super::directory::ScriptFile;
use super::rendering::Listing;
use super::transient::Transient;

pub enum Action {
    Say(String),
    Show(Listing),
    ShowTopics,
    /// Keeps a declaration under its key, or without a text removes it.
    Declare {
        key: String,
        text: Option<String>,
        topic: Option<WantedTopic>,
    },
    Submit {
        script: ScriptFile,
        topic: Option<WantedTopic>,
    },
    Delete {
        application: String,
    },
    Explain(ScriptFile),
    Produce {
        topic: String,
        formats: Formats,
        record: Record,
    },
    Query(Box<Transient>),
    ExplainQuery(Box<Transient>),
}

/// A topic that must exist. With `partitions`, it is created if it does not.
pub struct WantedTopic {
    pub name: String,
    pub partitions: Option<u32>,
    pub replication: Option<u16>,
    pub retention_ms: Option<i64>,
    pub is_table: bool,
}
