//! The two deliberate differences that no change to a twin can express. `Differences.java` has the others.

use rillway_record::Headers;

use super::case::{Case, Message};

/// What is compared of either side's output.
pub fn apply(case: &Case, mut output: Vec<Message>) -> Vec<Message> {
    headers_stay_with_their_record(case, &mut output);
    foreign_key_joins_may_repeat(case, &mut output);
    output
}

/// Kafka Streams loses the headers of sessions, and gives finals and unmatched results those of another record.
fn headers_stay_with_their_record(case: &Case, output: &mut [Message]) {
    let has = |text| case.text.contains(text);
    if has("{session:") || has("emit: final") || (has("{before:") && has("type:")) {
        output.iter_mut().for_each(|message| message.headers = Headers::default());
    }
}

/// Where one record changes both sides, its row may be given twice.
fn foreign_key_joins_may_repeat(case: &Case, output: &mut Vec<Message>) {
    if case.name == "compositions/foreign-key-self-join" {
        output.sort_by_key(|message| (message.step, message.key.clone()));
        output.dedup();
    }
}
