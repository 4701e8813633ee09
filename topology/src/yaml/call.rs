//! One use of a step in a pipeline: its input and its arguments.

use rillway_expr::Variable;
use rillway_plan::{Formula, Mistake, Op, Pair};

use super::fields::Fields;
use super::keys::Key;
use super::lowering::{Flow, Lowering};
use super::tree::Yaml;
use crate::builder::{Stream, Table};

pub(super) struct Call<'a, 'b> {
    pub lowering: &'a mut Lowering<'b>,
    pub step: Key,
    pub input: Flow,
    pub args: &'a Yaml,
}

impl<'a> Call<'a, '_> {
    /// Its arguments, if they have only the keys that its row declares.
    pub fn fields(&self) -> Result<Fields<'a>, Mistake> {
        self.args.fields(self.step.kind)
    }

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
        let (name, found) = (self.step.name, self.input.describe());
        Mistake::new(format_args!("`{name}` needs {wanted}, and here there is {found}{advice}"))
    }

    pub fn stream(&self) -> Result<Stream, Mistake> {
        if let Flow::Stream(stream) = self.input { Ok(stream) } else { Err(self.needs("a stream")) }
    }

    pub fn table(&self) -> Result<Table, Mistake> {
        if let Flow::Table(table) = self.input { Ok(table) } else { Err(self.needs("a table")) }
    }

    pub fn variables(&self, extra: &[Variable]) -> Result<Vec<Variable>, Mistake> {
        match &self.input {
            Flow::Stream(stream) => Ok(Variable::in_step(false, stream.window.is_some(), extra)),
            Flow::Table(table) => Ok(Variable::in_step(true, table.window().is_some(), extra)),
            _ => Err(self.needs("a stream or a table")),
        }
    }

    pub fn value(&mut self) -> Result<Formula, Mistake> {
        let allowed = self.variables(&[])?;
        self.lowering.value(self.args, &allowed)
    }

    /// A stream of a table's changes has deletions, which a mapping must not turn into rows.
    pub fn mapping(&mut self, value: Formula) -> Formula {
        match self.input {
            Flow::Stream(stream) if self.lowering.builder.provenance(stream).has_tombstones => {
                value.keeping_tombstones()
            }
            _ => value,
        }
    }

    pub fn without_args(&self) -> Result<(), Mistake> {
        self.fields().map(drop).map_err(|_| self.args.mistake(format_args!("`{}` takes nothing", self.step.name)))
    }

    /// `value`, with the `key` of `fields`. That is left as it is unless given.
    pub fn pair(&mut self, fields: &Fields<'_>, allowed: &[Variable], value: Formula) -> Result<Pair, Mistake> {
        let key = fields.optional("key", |yaml| self.lowering.value(yaml, allowed))?;
        Ok(Pair::Of { key: key.unwrap_or_else(|| Formula::sql("key", allowed)), value })
    }

    /// Adds an operator without state to the stream.
    pub fn then(self, op: Op) -> Result<Flow, Mistake> {
        let stream = self.stream()?;
        Ok(Flow::Stream(self.lowering.builder.then(stream, op)))
    }
}
