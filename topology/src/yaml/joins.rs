use rillway_expr::Variable;
use rillway_plan::{Grace, Join, JoinType, JoinWindow, Mistake};

use super::call::Call;
use super::keys::{Key, Kind, Kind::*, key, names, required};
use super::lowering::Flow;
use super::tree::Yaml;
use super::{stores, windows};
use crate::builder::JoinOptions;

pub(super) const JOIN: Kind = Section(&[KEYS, stores::OPTIONS]);
const KEYS: &[Key] = &[
    key("store", Text, "Names the join's state and topics, so that they outlive edits."),
    stores::REPARTITION,
    required("with", Text, "The source or pipeline on the right."),
    key("type", Choice(|| names(TYPES)), "By default `inner`."),
    key("value", Value, "Sees `left` and `right`, and is a mapping of both by default."),
    key("window", WINDOW, "For two streams, how far apart in time partners may be."),
    key("foreign_key", Value, "Computes the right row's key from the left side."),
    key("grace", Duration, "How long a stream's records wait for a versioned table."),
];
const TYPES: &[(&str, JoinType)] = &[("inner", JoinType::Inner), ("left", JoinType::Left), ("outer", JoinType::Outer)];
const WINDOW: Kind = Section(&[&[
    key("before", Duration, "How much earlier than the left record the right one may be."),
    key("after", Duration, "How much later than the left record the right one may be."),
    windows::GRACE,
]]);

/// The kind of join follows from its two sides.
pub(super) fn join(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    if let Some([key, _]) = call.args.entry("on") {
        return Err(
            key.mistake("a join matches records by their keys; set those with `select_key`, or give a `foreign_key`")
        );
    }
    let fields = call.fields()?;
    let (sees_left, sees_both) =
        (call.variables(&[Variable::Left])?, call.variables(&[Variable::Left, Variable::Right])?);
    let with = fields.need("with")?;
    let right = call.lowering.flow(with)?;
    let store = if fields.get("store").is_some() {
        stores::named(&fields)?
    } else {
        let after = format!("{}-{}", call.lowering.pipeline_name(), with.name()?);
        stores::of_a_step(&fields, call.lowering.builder.implied_store(&after))?
    };
    let join = Join {
        kind: fields.choice("type", "type of join", TYPES)?.unwrap_or_default(),
        value: fields.optional("value", |yaml| call.lowering.value(yaml, &sees_both))?.unwrap_or_else(Join::both_sides),
        foreign_key: fields.optional("foreign_key", |yaml| call.lowering.value(yaml, &sees_left))?,
    };
    let join = JoinOptions {
        join,
        store,
        window: fields.optional("window", window)?,
        grace: fields.optional("grace", Yaml::millis)?,
    };
    if matches!((&call.input, &right), (Flow::Stream(_), Flow::Table(_) | Flow::Global(_))) && join.grace.is_none() {
        fields.refuse(stores::OPTIONS, "does not apply here, as this join keeps no state")?;
    }
    let builder = &mut call.lowering.builder;
    match (&call.input, right) {
        (Flow::Stream(left), Flow::Stream(right)) => builder.join_streams(*left, right, join).map(Flow::Stream),
        (Flow::Stream(left), Flow::Table(right)) => builder.join_table(*left, right, join).map(Flow::Stream),
        (Flow::Stream(left), Flow::Global(right)) => builder.join_global(*left, right, join).map(Flow::Stream),
        (Flow::Table(left), Flow::Table(right)) => builder.join_tables(*left, right, join).map(Flow::Table),
        (Flow::Table(_), right @ (Flow::Stream(_) | Flow::Global(_))) => Err(with.mistake(format_args!(
            "a table cannot be joined with {}; put `to_stream` before the join",
            right.describe()
        ))),
        (_, right) => {
            Err(with.mistake(format_args!("`with` needs a stream or a table, and this is {}", right.describe())))
        }
    }
}

fn window(yaml: &Yaml) -> Result<JoinWindow, Mistake> {
    let fields = yaml.fields(WINDOW)?;
    if fields.get("before").or(fields.get("after")).is_none() {
        return Err(yaml.mistake("a join's window needs `before`, `after` or both"));
    }
    let millis = |key| Ok::<_, Mistake>(fields.optional(key, Yaml::millis)?.unwrap_or(0));
    let grace = Grace::new(fields.optional("grace", Yaml::millis)?);
    Ok(JoinWindow { before: millis("before")?, after: millis("after")?, grace, is_eager: false })
}
