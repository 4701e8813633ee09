//! `deduplicate`, `sort`, `over` and `match`.

use rillway_expr::{RowPattern, Variable};
use rillway_plan::{Formula, Grace, Match, Mistake};

use super::call::Call;
use super::fields::Fields;
use super::keys::{Key, Kind, Kind::*, key, required};
use super::lowering::Flow;
use super::stores::{self, NAMED, OPTIONS};
use super::tree::{Content, Yaml};
use crate::builder::{Frame, Grouped};

pub(super) const DEDUPLICATE: Kind = Section(&[NAMED, DEDUPLICATE_KEYS, OPTIONS]);
const DEDUPLICATE_KEYS: &[Key] = &[
    key("by", Value, "What makes records duplicates. By default the key."),
    required("within", Duration, "How far apart in event time duplicates may be."),
    GRACE,
];
const GRACE: Key =
    key("grace", Duration, "Records further out of order are dropped. Without it: 24h, and later ones are errors.");

pub(super) const SORT: Kind =
    Section(&[NAMED, &[required("grace", Duration, "How long records are held. Later ones are dropped.")], OPTIONS]);

pub(super) const OVER: Kind = Section(&[NAMED, OVER_KEYS, OPTIONS]);
const OVER_KEYS: &[Key] = &[
    required("value", Value, "Sees `value`, `lag(x)`, and aggregates over the group's records up to this one."),
    key("range", Duration, "Aggregates see the records from this long before."),
    key("rows", Count, "Aggregates see the last so many records."),
    GRACE,
];

pub(super) const MATCH: Kind = Section(&[NAMED, MATCH_KEYS, OPTIONS]);
const MATCH_KEYS: &[Key] = &[
    required("pattern", Text, "Names with quantifiers, such as `small{3,} large`."),
    key("define", Named(&Expression), "Each name's condition. A name without one matches any record."),
    required("within", Duration, "A match's last record is less than this after its first."),
    key("value", Value, "The result, in which each name is a list of values. By default a mapping of them all."),
    key("grace", Duration, "How long records wait for earlier ones. Without it: 0, and later records are errors."),
];

fn grace(fields: &Fields<'_>) -> Result<Grace, Mistake> {
    fields.optional("grace", Yaml::millis).map(Grace::new)
}

fn grouped(call: &Call<'_, '_>) -> Result<Grouped, Mistake> {
    match &call.input {
        Flow::Grouped(inputs) if let [(_, only)] = &inputs[..] => Ok(only.clone()),
        Flow::Grouped(_) => {
            Err(Mistake::new("this step takes one grouped input; merge the streams first, and then group"))
        }
        _ => Err(call.needs("grouped records")),
    }
}

pub(super) fn deduplicate(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, fields, allowed) = (call.stream()?, call.fields()?, call.variables(&[])?);
    let by = fields.optional("by", |yaml| call.lowering.value(yaml, &allowed))?.filter(|by| !by.keeps_key());
    let times = (fields.need("within")?.millis()?, grace(&fields)?);
    call.lowering.builder.deduplicate(stream, by, times, stores::named(&fields)?).map(Flow::Stream)
}

pub(super) fn sort(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, fields) = (call.stream()?, call.fields()?);
    call.lowering.builder.sort(stream, fields.need("grace")?.millis()?, stores::named(&fields)?).map(Flow::Stream)
}

pub(super) fn over(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (grouped, fields) = (grouped(&call)?, call.fields()?);
    let frame = match fields.optional("range", Yaml::millis)? {
        Some(reach) => {
            fields.refuse(&["rows"], "does not go with `range`").and(Ok(Frame::Range(reach, grace(&fields)?)))?
        }
        None => {
            fields
                .refuse(&["grace"], "is only for a `range`; put `sort` before the grouping to get records in order")?;
            fields.optional("rows", Yaml::count)?.map_or(Frame::AllSoFar, Frame::LastRows)
        }
    };
    let (value, mut leaves) = (fields.need("value")?, Vec::new());
    let is_scalar = |(_, field): &(&Yaml, &Yaml)| matches!(field.content, Content::Scalar { .. });
    let reshaped = if value.is_map() && value.entries()?.iter().all(is_scalar) {
        for (name, field) in value.entries()? {
            leaves.push((name.text_of("a field's name")?.to_owned(), field));
        }
        None
    } else {
        Some(number_leaves(value, &mut leaves)?)
    };
    let allowed = Variable::in_step(false, grouped.records.window.is_some(), &[]);
    let aggregation = call.lowering.aggregation(&leaves, &allowed, frame.input())?;
    call.lowering.builder.over(&grouped, frame, (aggregation, reshaped), stores::named(&fields)?).map(Flow::Stream)
}

/// Names each expression in a value by a number. Gives what makes the value from an object of their results.
fn number_leaves<'a>(yaml: &'a Yaml, leaves: &mut Vec<(String, &'a Yaml)>) -> Result<Formula, Mistake> {
    Ok(match &yaml.content {
        Content::Scalar { .. } => {
            leaves.push(((leaves.len() + 1).to_string(), yaml));
            Formula::sql(&format!("value.\"{}\"", leaves.len()), &[Variable::Value])
        }
        Content::List(items) => {
            Formula::List(items.iter().map(|it| number_leaves(it, leaves)).collect::<Result<_, _>>()?)
        }
        Content::Map(_) => {
            let field = |(name, it): (&Yaml, &'a Yaml)| {
                Ok((name.text_of("a field's name")?.into(), number_leaves(it, leaves)?))
            };
            Formula::Object(yaml.entries()?.into_iter().map(field).collect::<Result<_, Mistake>>()?)
        }
    })
}

pub(super) fn match_pattern(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (grouped, fields) = (grouped(&call)?, call.fields()?);
    let written = fields.need("pattern")?;
    let pattern = RowPattern::compile(written.text_of("a pattern")?).map_err(|it| call.lowering.locate(written, it))?;
    let names = pattern.names();
    // A record is held before it is looked at, and where it was read is not kept.
    let allowed = Variable::in_step(true, grouped.records.window.is_some(), &[Variable::Headers]);
    let mut conditions = vec![None; names.len()];
    for (name, condition) in fields.optional("define", Yaml::entries)?.unwrap_or_default() {
        let text = name.text_of("a name")?;
        let known = names.iter().position(|known| known.eq_ignore_ascii_case(text));
        let index = known.map_or_else(|| name.one_of("name", &Vec::from_iter(names.iter().map(String::as_str))), Ok)?;
        if conditions[index].replace(call.lowering.matching_expr(condition, &allowed, names)?).is_some() {
            return Err(name.mistake(format_args!("`{text}` is given twice; the case of a name does not matter")));
        }
    }
    let value = match fields.get("value") {
        Some(value) => call.lowering.matching_value(value, &allowed, names)?,
        None => Formula::Object(names.iter().zip(0..).map(|(name, at)| (name.into(), Formula::matched(at))).collect()),
    };
    let (within, grace) = (fields.need("within")?.millis()?, grace(&fields)?);
    let wanted = Match { pattern, conditions, looks_back: Vec::new(), value, within, grace };
    call.lowering.builder.match_pattern(&grouped, wanted, stores::named(&fields)?).map(Flow::Stream)
}
