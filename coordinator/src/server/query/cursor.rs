//! How far a follower has got. The follower keeps it, so that any coordinator can go on from there.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rillway_record::Offset;
use rillway_record::envelope::{self, Versioned};
use serde::{Deserialize, Serialize};

/// The topic whose offsets a cursor holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Changelog {
    pub topic: String,
    pub partitions: u32,
    pub id: u128,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub changelog: Changelog,
    /// A hash of what the follower asked for.
    pub selection: u32,
    /// For each partition that has begun, the offset before which all changes to the rows that were sent are sent too.
    /// Partitions begin in order.
    pub offsets: Vec<Offset>,
    /// The first row of the last partition in `offsets` that is yet to be sent, if there is one.
    pub unsent: Option<Vec<u8>>,
    /// The wall-clock time up to which no deletion can have been missed.
    pub fresh_at: i64,
}

impl Cursor {
    pub fn is_complete(&self) -> bool {
        self.offsets.len() >= self.changelog.partitions as usize && self.unsent.is_none()
    }

    pub fn to_text(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(envelope::seal(self).expect("a key is far smaller than an envelope"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let cursor: Self = envelope::open(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let has_begun = cursor.unsent.is_none() || !cursor.offsets.is_empty();
        (has_begun && cursor.offsets.len() <= cursor.changelog.partitions as usize).then_some(cursor)
    }
}

impl Versioned for Cursor {
    const NAME: &'static str = "a follower's place";
}
