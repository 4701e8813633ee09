//! Variables, fields, indexes and slices.

use rillway_record::{Text, Value, did_you_mean};
use sqlparser::ast::{AccessExpr, Expr as Sql, Ident, Spanned, Subscript};

use super::{Lowered, Lowering};
use crate::error::excerpt;
use crate::functions::{Function, syntax};
use crate::node::Node;
use crate::{CompileError, FieldPath, Variable};

impl Lowering<'_> {
    pub(super) fn variable(&mut self, name: &Ident) -> Lowered {
        self.inputs += 1;
        if name.quote_style.is_some() {
            let text = excerpt(&name.value);
            let message = format!(
                "double quotes name a field, as in `value.\"{text}\"`; for text use single quotes: '{}'",
                text.replace('\'', "''")
            );
            return Err(self.error_at(name, message));
        }
        if let Some(levels) = self.elements.iter().rev().position(|element| element.eq_ignore_ascii_case(&name.value)) {
            return Ok(Node::Element(levels));
        }
        if let Some(index) = self.matched.iter().position(|known| known.eq_ignore_ascii_case(&name.value)) {
            self.reads.matched.push(index);
            return Ok(Node::Matched(index));
        }
        let variable = Variable::named(&name.value).ok_or_else(|| self.unknown(name))?;
        let shown = variable.name();
        if !self.allowed.contains(&variable) {
            let advice = match variable {
                Variable::Left | Variable::Right if self.allowed.contains(&Variable::Value) => {
                    format!("; after a join without a `value`, write `value.{shown}`")
                }
                Variable::Window => "; the steps after a windowed aggregation see it".into(),
                _ => String::new(),
            };
            let message = format!("`{shown}` is not available in this step, which sees {}{advice}", self.visible());
            return Err(self.error_at(name, message));
        }
        if self.accumulators.as_ref().is_some_and(|(_, input)| !input.is_over()) {
            let message = format!("`{shown}` must be inside an aggregate here, such as sum(...) or last(...)");
            return Err(self.error_at(name, message));
        }
        if !self.reads.variables.contains(&variable) {
            self.reads.variables.push(variable);
        }
        self.reads.mentions.push(variable);
        Ok(Node::Variable(variable))
    }

    fn unknown(&self, name: &Ident) -> CompileError {
        let shown = excerpt(&name.value);
        let known = self
            .allowed
            .iter()
            .map(|variable| variable.name())
            .chain(self.elements.iter().chain(self.matched).map(String::as_str));
        let nearest = did_you_mean(&name.value, known);
        let owner = [Variable::Left, Variable::Value].into_iter().find(|owner| self.allowed.contains(owner));
        let advice = match owner {
            Some(owner) => format!("a field is written `{}.{shown}`", owner.name()),
            None => format!("this step sees {}", self.visible()),
        };
        self.error_at(name, format_args!("unknown name `{shown}` ({advice}){nearest}"))
    }

    fn visible(&self) -> String {
        let names: Vec<_> = self.allowed.iter().map(|variable| format!("`{}`", variable.name())).collect();
        if names.is_empty() { "no variables".into() } else { names.join(", ") }
    }

    pub(super) fn dotted_path(&mut self, names: &[Ident]) -> Lowered {
        let [root, fields @ ..] = names else { return Err(self.unsupported(&self.source.tree)) };
        self.descend(fields.len())?;
        let root = self.variable(root)?;
        fields.iter().try_fold(root, |parent, name| self.field(parent, &name.value, || name.span))
    }

    pub(super) fn path(&mut self, root: &Sql, steps: &[AccessExpr]) -> Lowered {
        self.descend(steps.len())?;
        let root = self.lower(root)?;
        steps.iter().try_fold(root, |parent, step| self.step(parent, step))
    }

    fn step(&mut self, parent: Node, step: &AccessExpr) -> Lowered {
        let call = |function: &'static Function, arguments| Node::Call { function, arguments, regex: None };
        match step {
            AccessExpr::Dot(Sql::Identifier(name)) => self.field(parent, &name.value, || name.span),
            AccessExpr::Dot(other) => {
                Err(self.error(other, "expected the name of a field; a function is called as `upper(value.x)`"))
            }
            AccessExpr::Subscript(Subscript::Index { index }) => match self.lower(index)? {
                Node::Constant(Value::Text(name)) => self.field(parent, &name, || index.span()),
                index => Ok(call(&syntax::INDEX, vec![parent, index])),
            },
            AccessExpr::Subscript(Subscript::Slice { stride: Some(stride), .. }) => {
                Err(self.error(stride, "a slice takes no step"))
            }
            AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, .. }) => {
                let mut bound = |bound: &Option<Sql>, default: i64| match bound {
                    Some(bound) => self.lower(bound),
                    None => Ok(Node::Constant(default.into())),
                };
                Ok(call(&syntax::SLICE, vec![parent, bound(lower_bound, 1)?, bound(upper_bound, -1)?]))
            }
        }
    }

    fn field(&mut self, parent: Node, name: &str, span: impl Fn() -> sqlparser::tokenizer::Span) -> Lowered {
        let message = match parent {
            Node::Variable(Variable::Headers) => return Ok(Node::Header(name.into())),
            Node::Variable(Variable::Window) if name == "start" => return Ok(Node::WindowStart),
            Node::Variable(Variable::Window) if name == "end" => return Ok(Node::WindowEnd),
            Node::Variable(Variable::Window) => {
                format!("`window` has only the fields `start` and `end`{}", did_you_mean(name, ["start", "end"]))
            }
            Node::Variable(
                scalar @ (Variable::Timestamp | Variable::Topic | Variable::Partition | Variable::Offset),
            ) => {
                format!("`{}` has no fields", scalar.name())
            }
            Node::Matched(index) => {
                let list = &self.matched[index];
                format!(
                    "`{list}` is a list of the values that have matched; the last one's field is `{list}[-1].{}`",
                    excerpt(name)
                )
            }
            parent => {
                let name = Text::from(name);
                if let Node::Variable(variable) = parent {
                    self.reads.paths.push((variable, name.clone()));
                }
                if let Some((variable, mut names)) = path_of(&parent) {
                    names.push(name.clone());
                    self.reads.whole_paths.push(FieldPath { variable, names, span: self.source.range(span()) });
                }
                if !self.reads.fields.contains(&name) {
                    self.reads.fields.push(name.clone());
                }
                return Ok(Node::Field(Box::new(parent), name));
            }
        };
        Err(CompileError::new(message, self.source.range(span())))
    }
}

fn path_of(node: &Node) -> Option<(Variable, Vec<Text>)> {
    match node {
        Node::Variable(variable) => Some((*variable, Vec::new())),
        Node::Field(parent, name) => {
            path_of(parent).map(|(variable, names)| (variable, [names, vec![name.clone()]].concat()))
        }
        // Any other index may be a field's name.
        Node::Call { function, arguments, .. }
            if std::ptr::eq(*function, &syntax::INDEX) && matches!(arguments[1], Node::Constant(Value::Int(_))) =>
        {
            path_of(&arguments[0])
        }
        _ => None,
    }
}
