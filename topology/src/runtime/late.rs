//! Sends copies of late records to the application's `late_topic`.

use std::sync::Arc;

use rillway_record::{Offset, Record};

use super::Context;
use super::letter::{Contents, Letter};

const PREFIX: &str = "rillway.late.";

/// Watches one node's count of late records, so that no operator needs to know of the topic.
pub(super) struct LateCopies {
    topic: Arc<str>,
    /// The topic and offset of the last input that was copied as it was read.
    last_input: Option<(String, Offset)>,
}

/// A record as the node got it, and the count before that.
pub(super) struct Watched(Record, u64);

fn count(cx: &Context<'_>) -> u64 {
    cx.ledger.figures.dropped.get("late").copied().unwrap_or(0)
}

impl LateCopies {
    pub fn to(topic: &str) -> Self {
        Self { topic: topic.into(), last_input: None }
    }

    pub fn watch(&self, record: &Record, cx: &Context<'_>) -> Watched {
        Watched(record.clone(), count(cx))
    }

    pub fn copy_if_late(&mut self, Watched(record, count_before): Watched, cx: &mut Context<'_>) {
        if count(cx) == count_before {
            return;
        }
        let (mut letter, mut contents) = (Letter::new(PREFIX), Contents::Decoded(&record));
        if let Some((input, origin, raw)) = cx.round.raw(cx.tag.position.index).filter(|_| !cx.tag.released) {
            letter.place(origin);
            if !input.is_internal() {
                // However many of its descendants are late here, an input is copied once.
                let place = Some((origin.topic.to_owned(), origin.offset));
                if std::mem::replace(&mut self.last_input, place) == self.last_input {
                    return;
                }
                contents = Contents::Original(raw);
            }
        }
        letter.say("node", &cx.node.name);
        letter.say("timestamp", record.timestamp);
        letter.send(contents, &self.topic, &cx.tag.position, cx.round, cx.ledger);
    }
}
