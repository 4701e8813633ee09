//! Finds that the values which reach a store change their type. Topics have no types, so only formulas can tell.

use std::collections::BTreeSet;

use rillway_record::Text;

use super::paths::{Derivation, LineageStep, Part};
use crate::formula::Formula;
use crate::term::Term;

/// Describes a change of type in the `fields` that a store reads, or without any in its whole values.
pub(super) fn change(old: &Derivation, new: &Derivation, fields: Option<&BTreeSet<Text>>) -> Option<String> {
    let parts: Vec<Option<Text>> = match fields {
        Some(fields) => fields.iter().cloned().map(Some).collect(),
        None => [old, new].into_iter().flat_map(named_fields).map(Some).chain([None]).collect(),
    };
    parts.into_iter().find_map(|field| {
        let [from, to] = [old, new].map(|derivation| type_of(&derivation.steps, field.as_ref()));
        let (from, to) = from.zip(to).filter(|(from, to)| from != to && ![*from, *to].contains(&"NULL"))?;
        let part = field.map_or_else(|| "value".to_owned(), |name| format!("value.{name}"));
        Some(format!("`{part}` has been {from}, and would be {to}"))
    })
}

/// The fields of the last mapping before the store.
fn named_fields(derivation: &Derivation) -> Vec<Text> {
    let last = derivation.steps.iter().find(|step| matches!(step, LineageStep::Set(Part::Value, _)));
    match last {
        Some(LineageStep::Set(_, Term::Formula(Formula::Object(fields)))) => {
            fields.iter().map(|(name, _)| name.clone()).collect()
        }
        _ => Vec::new(),
    }
}

/// The type of a field, or of the whole value, that the nearest of these steps to set it makes evident.
fn type_of(steps: &[LineageStep], field: Option<&Text>) -> Option<&'static str> {
    let term = steps.iter().find_map(|step| match step {
        LineageStep::Set(Part::Field(name), term) if Some(name) == field => Some(Some(term.clone())),
        LineageStep::Set(Part::Value, term) => Some(field.map_or_else(|| Some(term.clone()), |name| term.field(name))),
        _ => None,
    });
    let (Term::Formula(formula) | Term::ForEach { formula, .. }) = term?? else { return None };
    match formula {
        Formula::Sql(expr) => expr.evident_type(),
        Formula::List(_) => Some("a list"),
        Formula::Object(_) => Some("an object"),
        _ => None,
    }
}
