use std::time::Duration;

use super::fields::Fields;
use super::tree::Yaml;
use crate::Mistake;
use crate::layout::{Guarantee, OnError, Settings};

pub(super) const KEYS: [&str; 8] =
    ["application", "guarantee", "optimize", "commit_interval", "cache", "standbys", "on_error", "idle_after"];

/// A transaction must end well within the broker's limit on its length.
const MAX_COMMIT_INTERVAL: Duration = Duration::from_secs(300);
const MAX_STANDBYS: u32 = 16;

pub(super) fn read(fields: &Fields<'_>) -> Result<Settings, Mistake> {
    let defaults = Settings::new(fields.need("application")?.name()?);
    let guarantees = [("at_least_once", Guarantee::AtLeastOnce), ("exactly_once", Guarantee::ExactlyOnce)];
    Ok(Settings {
        guarantee: fields.optional("guarantee", |yaml| yaml.choice("guarantee", &guarantees))?.unwrap_or_default(),
        optimize: fields.optional("optimize", rules)?.unwrap_or_default(),
        commit_interval: fields.optional("commit_interval", commit_interval)?.unwrap_or(defaults.commit_interval),
        cache: fields.optional("cache", Yaml::bytes)?.unwrap_or(defaults.cache),
        standbys: fields.optional("standbys", standbys)?.unwrap_or_default(),
        on_error: fields.optional("on_error", on_error)?.unwrap_or_default(),
        idle_after: fields.optional("idle_after", Yaml::duration)?.unwrap_or(defaults.idle_after),
        ..defaults
    })
}

/// The optimizer has no rules, so every valid choice gives the plan as written.
fn rules(yaml: &Yaml) -> Result<Vec<String>, Mistake> {
    match yaml.list() {
        Ok(rules) => rules.iter().try_for_each(|rule| rule.one_of("rule", &[]).map(drop))?,
        Err(_) => _ = yaml.one_of("choice of rules", &["all", "none"])?,
    }
    Ok(Vec::new())
}

fn commit_interval(yaml: &Yaml) -> Result<Duration, Mistake> {
    Some(yaml.duration()?)
        .filter(|interval| *interval <= MAX_COMMIT_INTERVAL)
        .ok_or_else(|| yaml.mistake("the limit is 5m"))
}

fn standbys(yaml: &Yaml) -> Result<u32, Mistake> {
    Some(yaml.count()?)
        .filter(|count| *count <= MAX_STANDBYS)
        .ok_or_else(|| yaml.mistake(format_args!("the limit is {MAX_STANDBYS}")))
}

fn on_error(yaml: &Yaml) -> Result<OnError, Mistake> {
    if yaml.is_map() {
        return Ok(OnError::DeadLetter(yaml.fields(&["dead_letter"])?.need("dead_letter")?.topic()?));
    }
    let choices = [("fail", Some(OnError::Fail)), ("skip", Some(OnError::Skip)), ("dead_letter", None)];
    yaml.choice("way to handle errors", &choices)?
        .ok_or_else(|| yaml.mistake("name the topic: `on_error: {dead_letter: TOPIC}`"))
}
