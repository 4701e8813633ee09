//! The steps of a pipeline, by name.

use rillway_expr::{Scope, Variable};
use rillway_record::Value;

use super::expressions::variables;
use super::fields::Fields;
use super::pipelines::{Flow, Lowering};
use super::tree::Yaml;
use super::{aggregations, internal_topics, joins, stores};
use crate::Mistake;
use crate::graph::{Func, Stream, Suppress, Table, Term, Until, Uses};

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

    fn value(&mut self) -> Result<Func<Value>, Mistake> {
        let allowed = self.variables(&[])?;
        self.lowering.value(self.args, &allowed)
    }

    /// A stream of a table's changes has deletions, which a mapping must not turn into rows.
    fn mapping(&mut self, value: Func<Value>) -> Func<Value> {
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
    fn pair(
        &mut self,
        fields: &Fields<'_>,
        allowed: &[Variable],
        value: Func<Value>,
    ) -> Result<Func<(Value, Value)>, Mistake> {
        let key = fields.optional("key", |yaml| self.lowering.value(yaml, allowed))?;
        let own_key = Func::new("key", |scope| Ok(scope.key.unwindowed().clone())).using(Uses::only(Variable::Key));
        let key = key.unwrap_or(own_key.keeping_key(!allowed.contains(&Variable::Window)));
        let (uses, keeps_key) = (Uses::all([&key.uses, &value.uses]), key.keeps_key);
        let terms = (key.term(), value.term());
        let pair =
            Func::new(format!("key: {key}, value: {value}"), move |scope| Ok((key.call(scope)?, value.call(scope)?)));
        Ok(pair.using(uses).keeping_key(keeps_key).of_pair(terms.0, terms.1))
    }
}

fn filter(call: Call<'_, '_>, negated: bool) -> Result<Flow, Mistake> {
    let allowed = call.variables(&[])?;
    let mut keeps = call.lowering.condition(call.args, &allowed)?;
    if negated {
        let uses = keeps.uses.clone();
        keeps = Func::new(format!("({keeps}) IS NOT TRUE"), move |scope| Ok(!keeps.call(scope)?)).using(uses);
    }
    Ok(match call.input {
        Flow::Table(table) => Flow::Table(call.lowering.builder.filter_table(table, keeps)),
        _ => Flow::Stream(call.stream().map(|stream| call.lowering.builder.filter(stream, keeps))?),
    })
}

fn map_values(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let value = call.value().map(|value| call.mapping(value))?;
    Ok(match call.input {
        Flow::Table(table) => Flow::Table(call.lowering.builder.map_table_values(table, value)),
        _ => Flow::Stream(call.stream().map(|stream| call.lowering.builder.map_values(stream, value))?),
    })
}

fn select_key(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, key) = (call.stream()?, call.value()?);
    Ok(Flow::Stream(call.lowering.builder.select_key(stream, key)))
}

fn map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, fields) = (call.stream()?, call.args.fields(&["key", "value", "headers"])?);
    let allowed = call.variables(&[])?;
    let value = fields.optional("value", |yaml| call.lowering.value(yaml, &allowed))?.map(|value| call.mapping(value));
    let value = value.unwrap_or_else(|| Func::new("value", |scope| Ok(scope.value.clone())).using(Uses::CONTENTS));
    let pair = call.pair(&fields, &allowed, value)?;
    let Some(named) = fields.optional("headers", Yaml::entries)? else {
        return Ok(Flow::Stream(call.lowering.builder.map(stream, pair)));
    };
    let mut headers = Vec::new();
    for (name, value) in named {
        headers.push((name.text_of("a header's name")?.into(), call.lowering.value(value, &allowed)?));
    }
    let pair = fields.get("key").or(fields.get("value")).map(|_| pair);
    Ok(Flow::Stream(call.lowering.builder.map_with_headers(stream, pair, headers)))
}

fn flat_map_values(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, allowed) = (call.stream()?, call.variables(&[])?);
    let values = call.lowering.items(call.args, &allowed)?;
    Ok(Flow::Stream(call.lowering.builder.flat_map_values(stream, values)))
}

fn flat_map(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (stream, fields) = (call.stream()?, call.args.fields(&["each", "key", "value"])?);
    let (outer, inner) = (call.variables(&[])?, call.variables(&[Variable::Item])?);
    let each = call.lowering.items(fields.need("each")?, &outer)?;
    let item = Func::new("item", |scope| Ok(scope.item.clone())).using(Uses::only(Variable::Item));
    let value = fields.optional("value", |yaml| call.lowering.value(yaml, &inner))?.unwrap_or(item);
    let pair = call.pair(&fields, &inner, value)?;
    let (uses, keeps_key) = (Uses::all([&each.uses, &pair.uses]), pair.keeps_key);
    let (key, value) = pair.terms();
    let (key, value) = (key.over(&each.term()), value.over(&each.term()));
    let pairs = Func::new(format!("each: {each}, {pair}"), move |scope| {
        each.call(scope)?.iter().map(|item| pair.call(&Scope { item, ..*scope })).collect()
    });
    Ok(Flow::Stream(
        call.lowering.builder.flat_map(stream, pairs.using(uses).keeping_key(keeps_key).of_pair(key, value)),
    ))
}

fn log(call: Call<'_, '_>, shown: Func<Value>) -> Result<Flow, Mistake> {
    let (stream, pipeline) = (call.stream()?, call.lowering.pipeline_name().to_owned());
    let action = Func::new(shown.clone(), move |scope| {
        // As JSON, so that no text of a record can pass for a line of the log.
        let value = shown.call(scope)?;
        tracing::info!(target: "rillway::peek", pipeline, key = ?scope.key, timestamp = scope.timestamp, "{value:?}");
        Ok(())
    });
    Ok(Flow::Stream(call.lowering.builder.peek(stream, action)))
}

fn peek(mut call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let shown = call.value()?;
    log(call, shown)
}

fn print(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    call.without_args()?;
    log(call, Func::new("value", |scope| Ok(scope.value.clone())))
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
        conditions.push(fields.optional("when", |yaml| call.lowering.condition(yaml, &allowed))?);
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
            let (keeps_key, by) = (key.keeps_key, key.term());
            let pair = Func::new(key.clone(), move |scope| Ok((key.call(scope)?, scope.value.clone())));
            let pair = pair.keeping_key(keeps_key).of_pair(by, Term::new("value", Uses::CONTENTS));
            call.lowering.builder.group_table_by(table, pair)
        }
        _ => call.stream().map(|stream| call.lowering.builder.group_by(stream, key))?,
    };
    Ok(Flow::Grouped(vec![(call.lowering.pipeline_name().into(), grouped)]))
}

fn group_by_key(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    call.without_args()?;
    let grouped = match call.input {
        Flow::Table(table) => call.lowering.builder.group_table_by_key(table),
        Flow::Stream(stream) => call.lowering.builder.group_by_key(stream),
        _ => return Err(call.needs("a stream or a table")),
    };
    Ok(Flow::Grouped(vec![(call.lowering.pipeline_name().into(), grouped)]))
}

fn suppress(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let (table, fields) = (call.table()?, stores::fields(call.args, &["until", "max_records", "max_bytes"])?);
    let until = fields.need("until")?;
    let is_duration = until.text_of("`window_closes` or a duration")?.starts_with(|c: char| c.is_ascii_digit());
    let options = Suppress {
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
