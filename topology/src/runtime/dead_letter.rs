//! Carries out `on_error` for the records that failed in a batch.

use std::sync::Arc;

use rillway_record::{Format, Headers, MAX_RECORD_BYTES, RawRecord, Record, Route, TopicPartition, Value};

use super::TaskError;
use super::ledger::{Fault, Ledger};
use super::repartition::{self, Message};
use super::task::Round;
use crate::layout::OnError;

const MAX_CAUSE_CHARS: usize = 500;

pub(super) fn settle_faults(on_error: &OnError, round: &Round, ledger: &mut Ledger) -> Result<(), TaskError> {
    let mut faults = std::mem::take(&mut ledger.faults);
    faults.sort_by(|a, b| a.position.cmp(&b.position));
    let mut last_input = None;
    for Fault { position, node, cause, released } in faults {
        let cause: String = cause.to_string().chars().take(MAX_CAUSE_CHARS).collect();
        let input = round.raw(position.index);
        let mut headers = Headers::default();
        let error = match input.filter(|_| released.is_none() || *on_error == OnError::Fail) {
            Some((_, origin, _)) => {
                // However many of its descendants fail, an input record is reported once.
                if last_input.replace(position.index) == Some(position.index) {
                    continue;
                }
                describe(
                    &mut headers,
                    [
                        ("topic", origin.topic),
                        ("partition", &origin.partition.to_string()),
                        ("offset", &origin.offset.to_string()),
                    ],
                );
                let place = TopicPartition::new(origin.topic, origin.partition);
                TaskError::Record { place, offset: origin.offset, node: node.clone(), cause: cause.clone() }
            }
            None => TaskError::Node { node: node.clone(), cause: cause.clone() },
        };
        match on_error {
            OnError::Fail => return Err(error),
            OnError::Skip => ledger.figures.skipped += 1,
            OnError::DeadLetter(topic) => {
                describe(&mut headers, [("node", &node), ("cause", &cause)]);
                let mut send = |raw: RawRecord<'_>| {
                    let (route, headers) = (
                        Route::by_key(raw.key, round.partition.0),
                        raw.headers.iter().chain(headers.iter()).cloned().collect(),
                    );
                    let mut letter = RawRecord { headers: &headers, timestamp: round.wall_time, ..raw };
                    let trimmed;
                    if letter.size() > MAX_RECORD_BYTES {
                        trimmed = without_contents(&headers);
                        letter = RawRecord { key: None, value: None, headers: &trimmed, ..letter };
                    }
                    ledger.send(round.ordered.then_some(&position), &Arc::from(topic.as_str()), route, letter);
                };
                match (released, input) {
                    (None, Some((input, _, raw))) if !input.is_internal() => send(raw),
                    (released, input) => {
                        let record = released.or_else(|| decoded(input?.2)).unwrap_or_default();
                        let (key, value) = (as_text(record.key.unwindowed()), as_json(&record.value));
                        send(RawRecord {
                            key: key.as_deref(),
                            value: value.as_deref(),
                            timestamp: 0,
                            headers: &record.headers,
                        });
                    }
                }
                ledger.figures.dead_lettered += 1;
            }
        }
        ledger.figures.last_error = Some(error.to_string());
    }
    Ok(())
}

const PREFIX: &str = "rillway.error.";

fn describe<const N: usize>(headers: &mut Headers, facts: [(&str, &str); N]) {
    for (name, fact) in facts {
        headers.push(format!("{PREFIX}{name}"), Some(fact.into()));
    }
}

/// What is left of a letter that is too large to send: its place says where the record is.
fn without_contents(headers: &Headers) -> Headers {
    let ours = headers.iter().rev().take_while(|header| header.name.starts_with(PREFIX)).take(5);
    let mut headers: Headers = ours.cloned().collect();
    describe(&mut headers, [("omitted", "the record is too large to copy")]);
    headers
}

fn decoded(raw: RawRecord<'_>) -> Option<Record> {
    match repartition::read(raw, &Default::default()).ok()?.1 {
        Message::Change { change, .. } => Some(change.record),
        Message::Mark(_) => None,
    }
}

fn as_text(value: &Value) -> Option<Vec<u8>> {
    Format::String.encode(value, &mut Vec::new()).map_or_else(|_| as_json(value), |bytes| bytes.map(<[u8]>::to_vec))
}

fn as_json(value: &Value) -> Option<Vec<u8>> {
    (!value.is_null()).then(|| format!("{value:?}").into_bytes())
}
