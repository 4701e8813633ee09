//! The steps of a pipeline, by name.

use rillway_expr::Variable;
use rillway_plan::{Formula, Mistake, Op, Pair, Transform};

use super::expressions::variables;
use super::fields::Fields;
use super::pipelines::{Flow, Lowering};
use super::tree::Yaml;
use super::{aggregations, internal_topics, joins, stores};
use crate::builder::{Stream, SuppressOptions, Table, Until};

pub(super) struct Call<'a, 'b> {
    pub lowering: &'a mut Lowering<'b>,
    name: &'a str,
    pub input: Flow,
    pub args: &'a Yaml,
}

type Lower = fn(Call<'_, '_>) -> Result<Flow, Mistake>;

const STEPS: [(&str, Lower); 22] = [
    ("filter", |call| filter(call, false)),
    ("filter_not", |call| filter(call, true)),
    ("map_values", map_values),
    ("select_key", select_key),
    ("map", map),
    ("flat_map_values", flat_map_values),
    ("flat_map", flat_map),
    ("peek", peek),
    ("print", print),
    ("branch", branch),
    ("repartition", repartition),
    ("through", through),
    ("to_table", to_table),
    ("to_stream", to_stream),
    ("group_by", group_by),
    ("group_by_key", group_by_key),
    ("count", aggregations::count),
    ("reduce", aggregations::reduce),
    ("aggregate", aggregations::aggregate),
    ("cogroup", aggregations::cogroup),
    ("join", joins::join),
    ("suppress", suppress),
];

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
    name.choice("step", &STEPS)?(Call { lowering, name: name.text_of("a step")?, input, args })
}

/// The names that a pipeline's branch defines, as far as it can be read.
pub(super) fn branch_names(pipeline: &Yaml) -> Vec<&Yaml> {
    fn field<'a>(yaml: &'a Yaml, name: &str) -> Option<&'a Yaml> {
        yaml.entries().ok()?.into_iter().find(|(key, _)| key.text_of("a key") == Ok(name)).map(|(_, value)| value)
    }
    let steps = field(pipeline, "steps").map(Yaml::one_or_many).unwrap_or_default();
    steps
        .iter()
        .filter_map(|step| field(step, "branch"))
        .flat_map(Yaml::one_or_many)
        .filter_map(|arm| field(arm, "name"))
        .collect()
}

impl Call<'_, '_> {
    pub fn needs(&self, wanted: &str) -> Mistake {
        let advice = match (&self.input, wanted) {
            (Flow::Table(_), "a stream") => {
                "; put `to_stream` before it to get every update, or use `group_by` to total the rows by another key"
            }
            (Flow::Stream(_), "a table") => "; put `to_table` before it",
            (Flow::Stream(_) | Flow::Table(_), "grouped records") => "; put `group_by` or `group_by_key` before it",
            (Flow::Global(_), _) => ", which can only be a join's `with`",
            _ => "",
        };
        Mistake::new(format_args!(
            "`{}` needs {wanted}, and here there is {}{advice}",
            self.name,
            self.input.describe()
        ))
    }

    fn stream(&self) -> Result<Stream, Mistake> {
        if let Flow::Stream(stream) = self.input { Ok(stream) } else { Err(self.needs("a stream")) }
    }

    fn table(&self) -> Result<Table, Mistake> {
        if let Flow::Table(table) = self.input { Ok(table) } else { Err(self.needs("a table")) }
    }

    pub fn variables(&self, extra: &[Variable]) -> Result<Vec<Variable>, Mistake> {
        match &self.input {
            Flow::Stream(stream) => Ok(variables(false, stream.window.is_some(), extra)),
            Flow::Table(table) => Ok(variables(true, table.window().is_some(), extra)),
            _ => Err(self.needs("a stream or a table")),
        }
    }

    fn value(&mut self) -> Result<Formula, Mistake> {
        let allowed = self.variables(&[])?;
        self.lowering.value(self.args, &allowed)
    }

    /// A stream of a table's changes has deletions, which a mapping must not turn into rows.
    fn mapping(&mut self, value: Formula) -> Formula {
        match self.input {
            Flow::Stream(stream) if self.lowering.builder.provenance(stream).has_tombstones => {
                value.keeping_tombstones()
            }
            _ => value,
        }
    }

    fn without_args(&self) -> Result<(), Mistake> {
        self.args.fields(&[]).map(drop).map_err(|_| self.args.mistake(format_args!("`{}` takes nothing", self.name)))
    }

    /// `value`, with the `key` of `fields`. That is left as it is unless given.
    fn pair(&mut self, fields: &Fields<'_>, allowed: &[Variable], value: Formula) -> Result<Pair, Mistake> {
        let key = fields.optional("key", |yaml| self.lowering.value(yaml, allowed))?;
        Ok(Pair::Of { key: key.unwrap_or_else(|| Formula::sql("key", allowed)), value })
    }

    /// Adds an operator without state to the stream.
    fn then(self, op: Op) -> Result<Flow, Mistake> {
        let stream = self.stream()?;
        Ok(Flow::Stream(self.lowering.builder.then(stream, op)))
    }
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

fn map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (fields, allowed) = (call.stream().and(call.args.fields(&["key", "value", "headers"]))?, call.variables(&[])?);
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

fn flat_map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let fields = call.stream().and(call.args.fields(&["each", "key", "value"]))?;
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

fn branch(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, allowed) = (call.stream()?, call.variables(&[])?);
    let (mut names, mut conditions) = (Vec::new(), Vec::new());
    for arm in call.args.list()? {
        if matches!(conditions.last(), Some(None)) {
            return Err(arm.mistake("no record can reach this arm, as the one before it has no `when`"));
        }
        let fields = arm.fields(&["name", "when"])?;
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
    let store = stores::named(&stores::fields(call.args, &[])?)?;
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

fn group_by(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let key = call.value()?;
    let grouped = match call.input {
        Flow::Table(table) => {
            call.lowering.builder.group_table(table, Some(Pair::Of { key, value: Formula::variable(Variable::Value) }))
        }
        _ => call.stream().map(|stream| call.lowering.builder.group(stream, Some(key)))?,
    };
    Ok(Flow::Grouped(vec![(call.lowering.pipeline_name().into(), grouped)]))
}

fn group_by_key(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    call.without_args()?;
    let grouped = match call.input {
        Flow::Table(table) => call.lowering.builder.group_table(table, None),
        Flow::Stream(stream) => call.lowering.builder.group(stream, None),
        _ => return Err(call.needs("a stream or a table")),
    };
    Ok(Flow::Grouped(vec![(call.lowering.pipeline_name().into(), grouped)]))
}

fn suppress(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (table, fields) = (call.table()?, stores::fields(call.args, &["until", "max_records", "max_bytes"])?);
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
