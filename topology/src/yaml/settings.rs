use std::time::Duration;

use rillway_plan::{Guarantee, MAX_COMMIT_INTERVAL, MAX_STANDBYS, Mistake, OnError, Rule, Settings, WITHDRAWN_RULE};

use super::fields::Fields;
use super::internal_topics;
use super::tree::Yaml;

pub(super) const KEYS: [&str; 12] = [
    "application",
    "guarantee",
    "optimize",
    "commit_interval",
    "cache",
    "standbys",
    "internal_topics",
    "on_error",
    "idle_after",
    "close_after_silence",
    "max_future",
    "late_topic",
];

pub(super) fn read(fields: &Fields<'_>) -> Result<Settings, Mistake> {
    let defaults = Settings::new(fields.need("application")?.name()?);
    let guarantees = [("at_least_once", Guarantee::AtLeastOnce), ("exactly_once", Guarantee::ExactlyOnce)];
    Ok(Settings {
        guarantee: fields.optional("guarantee", |yaml| yaml.choice("guarantee", &guarantees))?.unwrap_or_default(),
        optimize: fields.optional("optimize", rules)?.unwrap_or(defaults.optimize),
        commit_interval: fields.optional("commit_interval", commit_interval)?.unwrap_or(defaults.commit_interval),
        cache: fields.optional("cache", Yaml::bytes)?.unwrap_or(defaults.cache),
        standbys: fields.optional("standbys", standbys)?.unwrap_or_default(),
        internal_topics: fields.optional("internal_topics", internal_topics::for_all)?.unwrap_or_default(),
        on_error: fields.optional("on_error", on_error)?.unwrap_or_default(),
        idle_after: fields.optional("idle_after", Yaml::duration)?.unwrap_or(defaults.idle_after),
        close_after_silence: fields.optional("close_after_silence", silence)?,
        max_future: fields.optional("max_future", max_future)?.unwrap_or(defaults.max_future),
        late_topic: fields.optional("late_topic", Yaml::topic)?,
        ..defaults
    })
}

fn rules(yaml: &Yaml) -> Result<Vec<String>, Mistake> {
    let all = Rule::ALL.map(Rule::name);
    let chosen = match yaml.list() {
        Ok(rules) => {
            let known = rules.iter().filter(|rule| rule.one_of("rule", &[WITHDRAWN_RULE]).is_err());
            known.map(|rule| rule.one_of("rule", &all)).collect::<Result<Vec<_>, _>>()?
        }
        Err(_) => yaml.choice("choice of rules", &[("all", (0..all.len()).collect()), ("none", Vec::new())])?,
    };
    Ok((0..all.len()).filter(|rule| chosen.contains(rule)).map(|rule| all[rule].into()).collect())
}

fn commit_interval(yaml: &Yaml) -> Result<Duration, Mistake> {
    Some(yaml.duration()?)
        .filter(|interval| *interval <= MAX_COMMIT_INTERVAL)
        .ok_or_else(|| yaml.mistake("the limit is 5m"))
}

fn silence(yaml: &Yaml) -> Result<Duration, Mistake> {
    Some(yaml.duration()?).filter(|wait| !wait.is_zero()).ok_or_else(|| yaml.mistake("it must be above 0"))
}

fn max_future(yaml: &Yaml) -> Result<Option<Duration>, Mistake> {
    if yaml.text_of("a duration or `none`")? == "none" { Ok(None) } else { yaml.duration().map(Some) }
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
