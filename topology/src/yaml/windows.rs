//! The `window` of an aggregation, and of a source whose keys have windows.

use rillway_plan::{Grace, Mistake, WindowShape, Windows};
use rillway_record::{Calendar, CalendarUnit, WindowKind};

use super::fields::Fields;
use super::keys::{Key, Kind, Kind::*, key, names};
use super::tree::Yaml;

pub(super) const WINDOWS: Kind = Section(&[SHAPES, DETAILS]);
const DETAILS: &[Key] = &[
    key("advance", Duration, "The time between the starts of hopping windows."),
    key("offset", Duration, "How much later than usual tumbling or hopping windows start."),
    key("zone", Text, "The time zone of calendar windows, such as `America/New_York`. By default UTC."),
    GRACE,
];
const UNITS: &[(&str, CalendarUnit)] = &[
    ("day", CalendarUnit::Day),
    ("week", CalendarUnit::Week),
    ("month", CalendarUnit::Month),
    ("quarter", CalendarUnit::Quarter),
    ("year", CalendarUnit::Year),
];
const SHAPES: &[Key] = &[
    key("tumbling", Duration, "The size of windows that follow each other."),
    key("hopping", Duration, "The size of windows that start at each multiple of `advance`."),
    key("sliding", Duration, "The most that the records of one window are apart."),
    key("session", Duration, "The longest gap within a run of a key's records."),
    key("calendar", Choice(|| names(UNITS)), "Windows that are local days, weeks from Monday, months and so on."),
];
pub(super) const GRACE: Key = key(
    "grace",
    Duration,
    "Later records are dropped. Without it: 24h, or 0 if a result waits for the window, and later records are errors.",
);

pub(super) fn read(yaml: &Yaml, finals_only: bool) -> Result<Windows, Mistake> {
    let fields = yaml.fields(WINDOWS)?;
    let (kind, length) = fields.exactly_one(SHAPES)?;
    let offset = fields.optional("offset", Yaml::millis)?.unwrap_or(0);
    let shape = match kind {
        "tumbling" => length.millis().map(|size| WindowShape::hopping(size, size, offset))?,
        "hopping" => WindowShape::hopping(length.millis()?, fields.need("advance")?.millis()?, offset),
        "sliding" => WindowShape::Sliding { difference: length.millis()? },
        "session" => WindowShape::Session { gap: length.millis()? },
        _ => WindowShape::Calendar(calendar(length, &fields)?),
    };
    if kind != "hopping" {
        fields.refuse(&["advance"], "is only for hopping windows")?;
    }
    if !matches!(kind, "tumbling" | "hopping") {
        fields.refuse(&["offset"], "is only for tumbling and hopping windows")?;
    }
    if kind != "calendar" {
        fields.refuse(&["zone"], "is only for calendar windows")?;
    }
    Ok(Windows { shape, grace: Grace::new(fields.optional("grace", Yaml::millis)?), finals_only })
}

fn calendar(unit: &Yaml, fields: &Fields<'_>) -> Result<Calendar, Mistake> {
    let (unit, zone) = (unit.choice("calendar unit", UNITS)?, fields.optional("zone", |it| it.word("a time zone"))?);
    Calendar::new(unit, zone.unwrap_or("UTC"))
        .map_err(|error| fields.get("zone").unwrap_or(fields.whole).mistake(error))
}

/// A source takes what an aggregation takes, so one anchor can serve both. Only the kind and the size matter.
pub(super) fn of_source(yaml: &Yaml) -> Result<WindowKind, Mistake> {
    let fields = yaml.fields(WINDOWS)?;
    let (kind, length) = fields.exactly_one(SHAPES)?;
    if kind == "calendar" {
        return calendar(length, &fields).map(WindowKind::Calendar);
    }
    match (kind, length.millis()?) {
        ("session", _) => Ok(WindowKind::Session),
        ("tumbling" | "hopping", 0) => Err(length.mistake("a window must be longer than 0")),
        (_, size) => Ok(WindowKind::Time { size }),
    }
}
