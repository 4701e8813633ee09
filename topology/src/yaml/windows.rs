//! The `window` of an aggregation, and of a source whose keys have windows.

use rillway_plan::{Grace, Mistake, WindowShape, Windows};
use rillway_record::WindowKind;

use super::keys::{Key, Kind, Kind::*, key};
use super::tree::Yaml;

pub(super) const WINDOWS: Kind =
    Section(&[SHAPES, &[key("advance", Duration, "The time between the starts of hopping windows."), GRACE]]);
const SHAPES: &[Key] = &[
    key("tumbling", Duration, "The size of windows that follow each other."),
    key("hopping", Duration, "The size of windows that start at each multiple of `advance`."),
    key("sliding", Duration, "The most that the records of one window are apart."),
    key("session", Duration, "The longest gap within a run of a key's records."),
];
pub(super) const GRACE: Key = key(
    "grace",
    Duration,
    "Later records are dropped. Without it: 24h, or 0 if a result waits for the window, and later records are errors.",
);

pub(super) fn read(yaml: &Yaml, finals_only: bool) -> Result<Windows, Mistake> {
    let fields = yaml.fields(WINDOWS)?;
    let (kind, length) = fields.exactly_one(SHAPES)?;
    let shape = match (kind, length.millis()?) {
        ("tumbling", size) => WindowShape::Hopping { size, advance: size },
        ("hopping", size) => WindowShape::Hopping { size, advance: fields.need("advance")?.millis()? },
        ("sliding", difference) => WindowShape::Sliding { difference },
        (_, gap) => WindowShape::Session { gap },
    };
    if kind != "hopping" {
        fields.refuse(&["advance"], "is only for hopping windows")?;
    }
    Ok(Windows { shape, grace: Grace::new(fields.optional("grace", Yaml::millis)?), finals_only })
}

/// A source takes what an aggregation takes, so one anchor can serve both. Only the kind and the size matter.
pub(super) fn of_source(yaml: &Yaml) -> Result<WindowKind, Mistake> {
    let (kind, length) = yaml.fields(WINDOWS)?.exactly_one(SHAPES)?;
    match (kind, length.millis()?) {
        ("session", _) => Ok(WindowKind::Session),
        ("tumbling" | "hopping", 0) => Err(length.mistake("a window must be longer than 0")),
        (_, size) => Ok(WindowKind::Time { size }),
    }
}
