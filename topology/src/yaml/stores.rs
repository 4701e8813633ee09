use rillway_plan::{Expiry, Mistake, StoreOptions};

use super::fields::Fields;
use super::internal_topics;
use super::tree::Yaml;

/// The keys that may stand beside `store`.
pub(super) const OPTIONS: [&str; 7] =
    ["in_memory", "changelog", "retention", "ttl", "max_entries", "expiry", "versioned"];

const EXPIRIES: [(&str, Expiry); 2] = [("retract", Expiry::Retract), ("silent", Expiry::Silent)];

/// The fields of a step that has a store, and `own` besides.
pub(super) fn fields<'a>(yaml: &'a Yaml, own: &[&str]) -> Result<Fields<'a>, Mistake> {
    yaml.fields(&[&["store", "repartition"], own, &OPTIONS].concat())
}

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
        expiry: fields.optional("expiry", |yaml| yaml.choice("kind of expiry", &EXPIRIES))?,
        versioned: fields.optional("versioned", Yaml::millis)?,
        ..defaults
    })
}
