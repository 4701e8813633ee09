use std::time;

use rillway_plan::{Guarantee, MAX_COMMIT_INTERVAL, MAX_STANDBYS, Mistake, OnError, Rule, Settings, WITHDRAWN_RULE};

use super::fields::Fields;
use super::internal_topics;
use super::keys::{Key, Kind, Kind::*, key, names, required};
use super::tree::Yaml;

pub(super) const KEYS: &[Key] = &[
    required("application", Text, "The consumer group, and the start of internal topics' names."),
    key("guarantee", Choice(|| names(GUARANTEES)), "By default `exactly_once`. Otherwise output may repeat."),
    key("optimize", Either(&[Choice(|| vec!["all", "none"]), RULES]), "The optimizer's rules. By default `all`."),
    key("commit_interval", Duration, "The time between commits. By default 100ms."),
    key("cache", Size, "For each worker. 0 sends every update downstream. By default 64MiB."),
    key("standbys", Count, "Copies of each task's state on other workers."),
    key("internal_topics", internal_topics::FOR_ALL, "For all changelogs and repartition topics."),
    key("on_error", ON_ERROR, "What becomes of a record that cannot be processed. By default `fail`."),
    key("idle_after", Duration, "The longest that an input at its end holds back the results and state of others."),
    key("close_after_silence", Duration, "How long all inputs stay at their ends before open windows close."),
    key("max_future", Either(&[Choice(|| vec!["none"]), Duration]), "How far ahead of the clock a timestamp may be."),
    key("late_topic", Text, "Gets copies of late records."),
];
const GUARANTEES: &[(&str, Guarantee)] =
    &[("at_least_once", Guarantee::AtLeastOnce), ("exactly_once", Guarantee::ExactlyOnce)];
const RULES: Kind = List(&Choice(|| Rule::ALL.map(Rule::name).into()));
const ON_ERROR: Kind = Either(&[Choice(|| vec!["fail", "skip"]), Section(&[&[DEAD_LETTER]])]);
const DEAD_LETTER: Key = required("dead_letter", Text, "The topic that gets such records.");

pub(super) fn read(fields: &Fields<'_>) -> Result<Settings, Mistake> {
    let defaults = Settings::new(fields.need("application")?.name()?);
    Ok(Settings {
        guarantee: fields.choice("guarantee", "guarantee", GUARANTEES)?.unwrap_or_default(),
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

fn commit_interval(yaml: &Yaml) -> Result<time::Duration, Mistake> {
    Some(yaml.duration()?)
        .filter(|interval| *interval <= MAX_COMMIT_INTERVAL)
        .ok_or_else(|| yaml.mistake("the limit is 5m"))
}

fn silence(yaml: &Yaml) -> Result<time::Duration, Mistake> {
    Some(yaml.duration()?).filter(|wait| !wait.is_zero()).ok_or_else(|| yaml.mistake("it must be above 0"))
}

fn max_future(yaml: &Yaml) -> Result<Option<time::Duration>, Mistake> {
    if yaml.text_of("a duration or `none`")? == "none" { Ok(None) } else { yaml.duration().map(Some) }
}

fn standbys(yaml: &Yaml) -> Result<u32, Mistake> {
    Some(yaml.count()?)
        .filter(|count| *count <= MAX_STANDBYS)
        .ok_or_else(|| yaml.mistake(format_args!("the limit is {MAX_STANDBYS}")))
}

fn on_error(yaml: &Yaml) -> Result<OnError, Mistake> {
    if yaml.is_map() {
        return Ok(OnError::DeadLetter(yaml.fields(ON_ERROR)?.need("dead_letter")?.topic()?));
    }
    let choices = [("fail", Some(OnError::Fail)), ("skip", Some(OnError::Skip)), ("dead_letter", None)];
    yaml.choice("way to handle errors", &choices)?
        .ok_or_else(|| yaml.mistake("name the topic: `on_error: {dead_letter: TOPIC}`"))
}
