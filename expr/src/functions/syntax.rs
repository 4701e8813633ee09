//! Functions behind operators, which have no name to call them by.

use rillway_record::{DataError, Value};

use super::{ANY_NUMBER, Arguments, Function, Outcome, Setting, function, json_path, list, pattern, re2, text};
use crate::calendar::{Interval, checked_timestamp};
use crate::error::expected;

pub static CONCATENATE: Function =
    function(&["||"], 2..=ANY_NUMBER, |a| match a.iter().find(|value| matches!(value, Value::Object(_))) {
        Some(object) => Err(DataError::new(format_args!(
            "joins text or lists, not {}; add a field with struct_insert(x, name := y), or get text with to_json",
            object.describe()
        ))),
        None => text::concat(a),
    });
pub static ARROW: Function = function(&["->"], 2..=ANY_NUMBER, json_path::extract).with(json_path::PATH);
pub static TEXT_ARROW: Function = function(&["->>"], 2..=ANY_NUMBER, json_path::extract_text).with(json_path::PATH);
pub static IN: Function = function(&["IN"], 2..=2, text::contains).skimming();
pub static INDEX: Function = function(&["[]"], 2..=2, list::extract).skimming();
pub static SLICE: Function = function(&["[:]"], 3..=3, list::slice).skimming();

pub static LIKE: Function = function(&["LIKE"], 2..=3, pattern::matches)
    .with(Setting::Pattern(2, |pattern, escape| re2::like(pattern, escape, false)));
pub static ILIKE: Function = function(&["ILIKE"], 2..=3, pattern::matches)
    .with(Setting::Pattern(2, |pattern, escape| re2::like(pattern, escape, true)));

pub static ADD_INTERVAL: Function = function(&["+ INTERVAL"], 2..=2, |a| shift(a, 1)).with(Setting::Interval(1));
pub static SUBTRACT_INTERVAL: Function = function(&["- INTERVAL"], 2..=2, |a| shift(a, -1)).with(Setting::Interval(1));
pub static SCALE_INTERVAL: Function =
    function(&["INTERVAL"], 2..=2, |a| interval(&a[0])?.times(a.integer(1)?).map(interval_value));

/// How an interval travels between nodes. Compilation keeps it from reaching a result.
pub fn interval_value(interval: Interval) -> Value {
    vec![interval.months.into(), interval.micros.into()].into()
}

pub(super) fn interval(value: &Value) -> Result<Interval, DataError> {
    match *list::items(value)? {
        [Value::Int(months), Value::Int(micros)] => Ok(Interval { months, micros }),
        _ => Err(expected("an interval", value)),
    }
}

pub(super) fn shift(a: &Arguments<'_>, sign: i64) -> Outcome {
    checked_timestamp(interval(&a[1])?.times(sign)?.add_to(a.nanos(0)?)?)
}
