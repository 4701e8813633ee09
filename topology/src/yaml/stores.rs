use rillway_plan::{Expiry, Mistake, StoreOptions};

use super::fields::Fields;
use super::internal_topics;
use super::keys::{Key, Kind::*, key, names, required};
use super::tree::Yaml;

/// The keys that every step with a store has, beside [`OPTIONS`].
pub(super) const NAMED: &[Key] = &[required("store", Text, "Names the state, so that it outlives edits."), REPARTITION];
pub(super) const REPARTITION: Key =
    key("repartition", internal_topics::REPARTITION, "Names and sets up the step's repartition topics.");

/// The keys that any store has, a source's too.
pub(super) const OPTIONS: &[Key] = &[
    key("in_memory", Flag, "Keeps the store off the disk, so every start replays its changelog."),
    key("changelog", Flag, "With `false`, the state is lost when its task moves or its disk is lost."),
    key("retention", Duration, "How long after its start, or a session's end, a window can be queried."),
    key("ttl", Duration, "A row expires this long after its timestamp, in event time."),
    key("max_entries", Count, "Beyond this many rows in a partition, the least recently written one expires."),
    key("expiry", Choice(|| names(EXPIRIES)), "Whether a row that expires also leaves later tables and totals."),
    key("versioned", Duration, "How long a row's versions are kept, so that a join finds the one of its time."),
];
const EXPIRIES: &[(&str, Expiry)] = &[("retract", Expiry::Retract), ("silent", Expiry::Silent)];

pub(super) fn named(fields: &Fields<'_>) -> Result<StoreOptions, Mistake> {
    let missing = || fields.whole.mistake("`store` is missing: name the state, so that it outlives edits");
    of_a_step(fields, StoreOptions::named(fields.get("store").ok_or_else(missing)?.name()?))
}

/// The options that a source has too, and `repartition`.
pub(super) fn of_a_step(fields: &Fields<'_>, defaults: StoreOptions) -> Result<StoreOptions, Mistake> {
    let repartition = fields.optional("repartition", internal_topics::repartition)?;
    options(fields, StoreOptions { repartition, ..defaults })
}

pub(super) fn options(fields: &Fields<'_>, defaults: StoreOptions) -> Result<StoreOptions, Mistake> {
    Ok(StoreOptions {
        in_memory: fields.optional("in_memory", Yaml::flag)?.unwrap_or(defaults.in_memory),
        changelog: fields.optional("changelog", Yaml::flag)?.unwrap_or(defaults.changelog),
        retention: fields.optional("retention", Yaml::millis)?,
        ttl: fields.optional("ttl", Yaml::millis)?,
        max_entries: fields.optional("max_entries", Yaml::count)?.map(i64::from),
        expiry: fields.choice("expiry", "kind of expiry", EXPIRIES)?,
        versioned: fields.optional("versioned", Yaml::millis)?,
        ..defaults
    })
}
