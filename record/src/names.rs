//! Which names are valid, and which one a misspelling meant.

use crate::DataError;

/// Two names and a suffix must fit Kafka's limit on a topic's name.
const MAX_NAME_CHARS: usize = 100;
const MAX_TOPIC_CHARS: usize = 249;

/// Checks the name of an application, store or pipeline. These become parts of topic and folder
/// names, and hold no dots so that the parts can be told apart.
pub fn check_name(name: &str) -> Result<(), DataError> {
    check(name, "name", MAX_NAME_CHARS, "-_", "`-` and `_`")
}

/// Checks a topic's name by Kafka's rules.
pub fn check_topic(name: &str) -> Result<(), DataError> {
    if matches!(name, "." | "..") {
        return Err(DataError::new(format_args!("`{name}` cannot be a topic name")));
    }
    check(name, "topic name", MAX_TOPIC_CHARS, "-_.", "`-`, `_` and `.`")
}

fn check(name: &str, kind: &str, limit: usize, marks: &str, marks_in_words: &str) -> Result<(), DataError> {
    if (1..=limit).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)) {
        return Ok(());
    }
    let shown = name.chars().take(limit + 1).collect::<String>();
    Err(DataError::new(format_args!(
        "{shown:?} is not a valid {kind}: use 1 to {limit} ASCII letters, digits, {marks_in_words}"
    )))
}

/// The candidate that `name` most likely misspells, if one is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.chars().take(MAX_TOPIC_CHARS).flat_map(char::to_lowercase).collect();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&name, &candidate.to_lowercase()), candidate));
    let extends = |candidate: &str| {
        name.len().min(candidate.len()) >= 3 && (candidate.starts_with(&name) || name.starts_with(candidate))
    };
    scored
        .filter(|(distance, candidate)| *distance <= (name.len().max(candidate.len()) + 1) / 3 || extends(candidate))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// The end of an error message that suggests [`nearest`], or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates).map_or_else(String::new, |candidate| format!("; did you mean `{candidate}`?"))
}

/// Whether it is named as changelogs, repartition topics and progress topics are. No sink writes to such a topic.
pub fn is_internal_topic(topic: &str) -> bool {
    [".repartition", ".changelog", ".tasks.progress"].iter().any(|end| topic.ends_with(end))
}
