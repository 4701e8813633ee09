//! The steps of a pipeline, by name.
//!
//! A step is a row in [`STEPS`] and the function that the row names. The row says what the step takes, which
//! gives it the check for unknown keys and its place in the schema for editors.

use rillway_expr::Variable;
use rillway_plan::{Formula, Mistake, Op, Pair, Transform};

use super::call::Call;
use super::keys::{Key, Kind, Kind::*, key, required};
use super::lowering::{Flow, Lowering};
use super::tree::Yaml;
use super::{aggregations, internal_topics, joins, sequences, stores, topics};
use crate::builder::{SuppressOptions, Until};

type Lower = fn(Call<'_, '_>) -> Result<Flow, Mistake>;

const STEPS: &[(Key, Lower)] = &[
    (key("filter", Expression, "Keeps the records for which this is true."), |call| filter(call, false)),
    (key("filter_not", Expression, "Keeps exactly what `filter` drops."), |call| filter(call, true)),
    (key("map_values", Value, "The new value. A deletion stays one, unless this tests `value` for NULL."), map_values),
    (key("select_key", Value, "The new key."), select_key),
    (key("map", MAP, "Replaces the key, the value or headers. What is left out stays."), map),
    (key("flat_map_values", Value, "A list, each of whose items becomes a value."), flat_map_values),
    (key("flat_map", FLAT_MAP, "Gives a record with its own key for each item of a list."), flat_map),
    (key("peek", Value, "Is written to the worker's log."), peek),
    (key("print", Nothing, "Writes the value to the worker's log."), print),
    (key("branch", List(&ARM), "Ends the pipeline. A record takes the first arm that fits it."), branch),
    (key("repartition", internal_topics::REPARTITION, "Moves records by key through an internal topic."), repartition),
    (key("through", topics::SINK, "Writes to a topic, and goes on with what is read back."), through),
    (key("to_table", Section(&[stores::NAMED, stores::OPTIONS]), "Keeps each key's last value."), to_table),
    (key("to_stream", Nothing, "Gives each change of a table as a record."), to_stream),
    (key("group_by", Value, "The key to group by."), |mut call| call.value().and_then(|key| group(call, Some(key)))),
    (key("group_by_key", Nothing, "Groups by the key."), |call| call.without_args().and_then(|()| group(call, None))),
    (key("count", aggregations::COUNT, "Counts the records of each group."), aggregations::count),
    (key("reduce", aggregations::REDUCE, "Folds each group, starting from its first value."), aggregations::reduce),
    (key("aggregate", aggregations::AGGREGATE, "Folds each group, by `fields` or `add`."), aggregations::aggregate),
    (key("cogroup", aggregations::COGROUP, "Folds several grouped streams into one table."), aggregations::cogroup),
    (key("join", joins::JOIN, "Joins with a stream, table or global table, by key."), joins::join),
    (key("suppress", SUPPRESS, "Holds a table's updates back, and sends each key's last."), suppress),
    (
        key("deduplicate", sequences::DEDUPLICATE, "Drops the records that repeat an earlier one."),
        sequences::deduplicate,
    ),
    (key("sort", sequences::SORT, "Holds records, and sends each key's in timestamp order."), sequences::sort),
    (key("over", sequences::OVER, "Gives each record a value from its group's earlier ones."), sequences::over),
    (key("match", sequences::MATCH, "Finds a pattern in each group's records."), sequences::match_pattern),
];
pub(super) const STEP: Kind = OneKey(|| STEPS.iter().map(|(key, _)| *key).collect());

pub(super) fn lower(lowering: &mut Lowering<'_>, input: Flow, step: &Yaml) -> Result<Flow, Mistake> {
    let bare = step.nothing_here();
    let (name, args) = match step.entries().as_deref() {
        Ok([(name, args)]) => (*name, if args.is_nothing() { &bare } else { *args }),
        Ok([_, (second, _), ..]) => {
            return Err(second.mistake("a step has one key; start the next step with `-`, or indent its options"));
        }
        Err(mistake) if step.is_map() => return Err(mistake.clone()),
        _ => (step, &bare),
    };
    let (step, lower) = STEPS[name.one_of("step", &Vec::from_iter(STEPS.iter().map(|(key, _)| key.name)))?];
    lower(Call { lowering, step, input, args })
}

/// The names that a pipeline's branch defines, as far as it can be read.
pub(super) fn branch_names(pipeline: &Yaml) -> Vec<&Yaml> {
    let steps = pipeline.get("steps").map(Yaml::one_or_many).unwrap_or_default();
    let arms = steps.iter().filter_map(|step| step.get("branch")).flat_map(Yaml::one_or_many);
    arms.filter_map(|arm| arm.get("name")).collect()
}

fn filter(call: Call<'_, '_>, negated: bool) -> Result<Flow, Mistake> {
    let allowed = call.variables(&[])?;
    let keeps = call.lowering.expr(call.args, &allowed).map(|it| if negated { Formula::Not(it.into()) } else { it })?;
    match call.input {
        Flow::Table(table) => Ok(Flow::Table(call.lowering.builder.transform(table, Transform::Filter(keeps)))),
        _ => call.then(Op::Filter(keeps)),
    }
}

fn map_values(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let value = call.value().map(|value| call.mapping(value))?;
    match call.input {
        Flow::Table(table) => Ok(Flow::Table(call.lowering.builder.transform(table, Transform::Map(value)))),
        _ => call.then(Op::MapValues(value)),
    }
}

fn select_key(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let key = call.stream().and_then(|_| call.value())?;
    call.then(Op::SelectKey(key))
}

const MAP: Kind = Section(&[&[
    key("key", Value, "The new key."),
    key("value", Value, "The new value."),
    key("headers", Named(&Value), "Sets these headers; NULL removes one."),
]]);

fn map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (fields, allowed) = (call.stream().and(call.fields())?, call.variables(&[])?);
    let value = fields.optional("value", |yaml| call.lowering.value(yaml, &allowed))?.map(|value| call.mapping(value));
    let pair = call.pair(&fields, &allowed, value.unwrap_or_else(|| Formula::variable(Variable::Value)))?;
    let headers = fields.optional("headers", |yaml| call.lowering.named_values(yaml, "a header's name", &allowed))?;
    let sets_only_headers = headers.is_some() && fields.get("key").or(fields.get("value")).is_none();
    call.then(Op::Map { pair: (!sets_only_headers).then_some(pair), headers: headers.unwrap_or_default() })
}

fn flat_map_values(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let values = call.stream().and_then(|_| call.value())?;
    call.then(Op::FlatMapValues(values))
}

const FLAT_MAP: Kind = Section(&[&[
    required("each", Value, "The list."),
    key("key", Value, "The new key, which may use `item`."),
    key("value", Value, "The new value. By default `item`."),
]]);

fn flat_map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let fields = call.stream().and(call.fields())?;
    let (outer, inner) = (call.variables(&[])?, call.variables(&[Variable::Item])?);
    let each = Some(call.lowering.value(fields.need("each")?, &outer)?);
    let value = fields.optional("value", |yaml| call.lowering.value(yaml, &inner))?;
    let pair = call.pair(&fields, &inner, value.unwrap_or_else(|| Formula::variable(Variable::Item)))?;
    call.then(Op::FlatMap { each, pair })
}

fn peek(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (shown, pipeline) = (call.value()?, call.lowering.pipeline_name().into());
    call.then(Op::Log { shown, pipeline })
}

fn print(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let pipeline = call.without_args().map(|()| call.lowering.pipeline_name().into())?;
    call.then(Op::Log { shown: Formula::variable(Variable::Value), pipeline })
}

const ARM: Kind = Section(&[&[
    required("name", Text, "Other pipelines read the arm by this name."),
    key("when", Expression, "The arm's condition. Without it, the arm takes all that is left."),
]]);

fn branch(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, allowed) = (call.stream()?, call.variables(&[])?);
    let (mut names, mut conditions) = (Vec::new(), Vec::new());
    for arm in call.args.list()? {
        if matches!(conditions.last(), Some(None)) {
            return Err(arm.mistake("no record can reach this arm, as the one before it has no `when`"));
        }
        let fields = arm.fields(ARM)?;
        names.push(fields.need("name")?.name()?.to_owned());
        conditions.push(fields.optional("when", |yaml| call.lowering.expr(yaml, &allowed))?);
    }
    let arms = call.lowering.builder.branch(stream, conditions)?;
    call.lowering.flows.extend(names.into_iter().zip(arms.into_iter().map(Flow::Stream)));
    Ok(Flow::Branched)
}

fn repartition(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, mut chosen) = (call.stream()?, internal_topics::repartition(call.args)?);
    chosen.name.get_or_insert_with(|| call.lowering.pipeline_name().into());
    call.lowering.builder.repartition(stream, chosen).map(Flow::Stream)
}

fn through(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let stream = call.stream()?;
    let sink = call.lowering.sink(call.args, stream, false)?;
    call.lowering.builder.through(stream, sink).map(Flow::Stream)
}

fn to_table(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let store = stores::named(&call.fields()?)?;
    match call.input {
        Flow::Table(table) => call.lowering.builder.materialize(table, store),
        _ => call.stream().and_then(|stream| call.lowering.builder.to_table(stream, store)),
    }
    .map(Flow::Table)
}

fn to_stream(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let table = call.without_args().and(call.table())?;
    Ok(Flow::Stream(call.lowering.builder.to_stream(table)))
}

/// Without `by`, by the key.
fn group(call: Call<'_, '_>, by: Option<Formula>) -> Result<Flow, Mistake> {
    let with_value = |key| Pair::Of { key, value: Formula::variable(Variable::Value) };
    let grouped = match call.input {
        Flow::Table(table) => call.lowering.builder.group_table(table, by.map(with_value)),
        Flow::Stream(stream) => call.lowering.builder.group(stream, by),
        _ => return Err(call.needs("a stream or a table")),
    };
    Ok(Flow::Grouped(vec![(call.lowering.pipeline_name().into(), grouped)]))
}

const SUPPRESS: Kind = Section(&[stores::NAMED, LIMITS, stores::OPTIONS]);
const LIMITS: &[Key] = &[
    required("until", Either(&[Choice(|| vec!["window_closes"]), Duration]), "How long a key's updates wait."),
    key("max_records", Count, "Beyond this, the oldest leave early; or the task stops, if they wait for windows."),
    key("max_bytes", Size, "As `max_records`."),
];

fn suppress(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (table, fields) = (call.table()?, call.fields()?);
    let until = fields.need("until")?;
    let is_duration = until.text_of("`window_closes` or a duration")?.starts_with(|c: char| c.is_ascii_digit());
    let options = SuppressOptions {
        store: stores::named(&fields)?,
        until: if is_duration {
            Until::Elapsed(until.millis()?)
        } else {
            until.choice("limit", &[("window_closes", Until::WindowCloses)])?
        },
        max_records: fields.optional("max_records", Yaml::count)?.map(i64::from),
        max_bytes: fields.optional("max_bytes", Yaml::bytes)?.map(|bytes| bytes as i64),
    };
    call.lowering.builder.suppress(table, options).map(Flow::Table)
}
