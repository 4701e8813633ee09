//! SQL's aggregates, for the steps that take them as named expressions.

use rillway_expr::{Aggregation, FailingConstants, Input, Variable};
use rillway_plan::{Fold, Mistake};
use rillway_topology::builder::{Builder, Grouped};

use super::grouped::Groups;
use super::store::Store;
use super::table::KTable;
use super::windows::sealed::Spec;

pub(super) fn compile(
    builder: &mut Builder,
    grouped: &Grouped,
    fields: &[(&str, &str)],
    input: Input,
) -> Result<Aggregation, Mistake> {
    let allowed = Variable::in_step(grouped.from_table, grouped.records.window.is_some(), &[]);
    let compiled = Aggregation::compile_with(fields, &allowed, input, FailingConstants::Refuse)
        .map_err(|(index, error)| Mistake::new(format_args!("in the field `{}`: {error}", fields[index].0)))?;
    builder.want_fields(compiled.field_names());
    Ok(compiled)
}

#[track_caller]
pub(super) fn aggregate<K, A>(
    groups: &Groups,
    fields: &[(&str, &str)],
    windows: Option<Spec>,
    store: Store,
) -> KTable<K, A> {
    KTable::of(groups.then(|builder, groups| {
        let (windows, input) = (windows.map(Spec::lower).transpose()?, builder.input_of(&groups[0]));
        let fold = Fold::Fields(compile(builder, &groups[0], fields, input)?);
        store.lower(builder, |builder, store| builder.aggregate(&groups, &[], fold, windows, store))
    }))
}
