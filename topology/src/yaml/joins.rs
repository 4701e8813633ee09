use rillway_expr::Variable;
use rillway_plan::{Grace, Join, JoinType, JoinWindow, Mistake};

use super::pipelines::Flow;
use super::steps::Call;
use super::stores;
use super::tree::Yaml;
use crate::builder::JoinOptions;

/// The kind of join follows from its two sides.
pub(super) fn join(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let is_condition = |key: &&Yaml| key.text_of("a key").is_ok_and(|key| key == "on");
    if let Some(key) = call.args.entries().into_iter().flatten().map(|(key, _)| key).find(is_condition) {
        return Err(
            key.mistake("a join matches records by their keys; set those with `select_key`, or give a `foreign_key`")
        );
    }
    let fields = stores::fields(call.args, &["with", "type", "value", "window", "foreign_key", "grace"])?;
    let (sees_left, sees_both) =
        (call.variables(&[Variable::Left])?, call.variables(&[Variable::Left, Variable::Right])?);
    let with = fields.need("with")?;
    let right = call.lowering.flow(with)?;
    let types = [("inner", JoinType::Inner), ("left", JoinType::Left), ("outer", JoinType::Outer)];
    let store = if fields.get("store").is_some() {
        stores::named(&fields)?
    } else {
        let after = format!("{}-{}", call.lowering.pipeline_name(), with.name()?);
        stores::of_a_step(&fields, call.lowering.builder.implied_store(&after))?
    };
    let join = Join {
        kind: fields.optional("type", |yaml| yaml.choice("type of join", &types))?.unwrap_or_default(),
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
        fields.refuse(&stores::OPTIONS, "does not apply here, as this join keeps no state")?;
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
    let fields = yaml.fields(&["before", "after", "grace"])?;
    if fields.get("before").or(fields.get("after")).is_none() {
        return Err(yaml.mistake("a join's window needs `before`, `after` or both"));
    }
    let millis = |key| Ok::<_, Mistake>(fields.optional(key, Yaml::millis)?.unwrap_or(0));
    let grace = Grace::new(fields.optional("grace", Yaml::millis)?);
    Ok(JoinWindow { before: millis("before")?, after: millis("after")?, grace })
}
