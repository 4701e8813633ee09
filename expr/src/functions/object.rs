//! Objects with fields added, replaced or left out. The others keep their order.

use rillway_record::{DataError, Object, Text, Value};

use super::{ANY_NUMBER, Arguments, Function, Outcome, Setting, function};
use crate::error::{excerpt, expected};

pub static ALL: &[Function] = &[
    function(&["struct_pack"], 1..=ANY_NUMBER, |a| Ok(a[0].clone())).with(Setting::Named(0)),
    function(&["struct_insert"], 2..=ANY_NUMBER, |a| set_fields(a, false)).with(Setting::Named(1)),
    function(&["struct_update"], 2..=ANY_NUMBER, |a| set_fields(a, true)).with(Setting::Named(1)),
    function(&["struct_omit"], 2..=ANY_NUMBER, |a| {
        let omitted = (1..a.len()).map(|index| a.text(index)).collect::<Result<Vec<_>, _>>()?;
        let kept = entries(&a[0])?.into_iter().filter(|(name, _)| !omitted.contains(&name.as_str()));
        Ok(kept.collect::<Object>().into())
    }),
];

fn entries(value: &Value) -> Result<Vec<(Text, Value)>, DataError> {
    if let Value::Object(object) = value { object.entries() } else { Err(expected("an object", value)) }
}

fn set_fields(a: &Arguments<'_>, may_replace: bool) -> Outcome {
    let mut fields = entries(&a[0])?;
    for (name, value) in entries(&a[1])? {
        if fields.iter().all(|(known, _)| *known != name) {
            fields.push((name, value));
        } else if may_replace {
            // JSON may give a name twice, and no old value may stay.
            fields.iter_mut().filter(|(known, _)| *known == name).for_each(|(_, old)| *old = value.clone());
        } else {
            let name = excerpt(&name);
            return Err(DataError::new(format_args!(
                "the object already has `{name}`; struct_update replaces a field"
            )));
        }
    }
    Ok(fields.into_iter().collect::<Object>().into())
}
