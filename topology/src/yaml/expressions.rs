//! Compiles the expressions in a file to the functions that operators call.

use rillway_expr::{CompileError, Expr, FailingConstants, Scope, Variable};
use rillway_record::{DataError, FieldNames, Object, Text, Value};

use super::altered;
use super::fields::with_comma_hint;
use super::pipelines::Lowering;
use super::tree::{Content, Yaml};
use crate::Mistake;
use crate::error::Span;
use crate::graph::{Func, Uses};
use crate::watch::FieldWatches;

fn uses(expr: &Expr) -> Uses {
    let uses = Uses::of(|variable| expr.uses(variable), |variable| expr.fields_of(variable));
    Uses { tombstones: expr.tests_for_null(Variable::Value), ..uses }
}

impl Lowering<'_> {
    /// Compiles these scalars together. An error of `compile` has the index of the one at fault.
    pub fn compile<T>(
        &mut self,
        scalars: &[&Yaml],
        compile: impl Fn(&[String], FailingConstants) -> Result<T, (usize, CompileError)>,
    ) -> Result<T, Mistake> {
        let (mut folded, mut texts, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for yaml in scalars {
            let (text, written) =
                (yaml.text_of("an expression")?, self.text.get(yaml.span.clone()).unwrap_or_default());
            folded.push(text.to_owned());
            texts.push(altered::with_comments_ended(text, written));
            refusals
                .push(yaml.quote.and_then(|quote| altered::refusal(text, written, quote)).map(|it| yaml.mistake(it)));
            self.builder.graph.notes.extend(altered::bare_date(text).map(|note| yaml.mistake(note)));
        }
        let compiled = compile(&texts, FailingConstants::Refuse).or_else(|(index, error)| {
            let mistake = refusals[index].clone().unwrap_or_else(|| self.locate(scalars[index], error));
            // An application that an earlier release took must still be planned. It may have a constant
            // that has become an error since, or a comment over several lines.
            let lenient = |texts| compile(texts, FailingConstants::Defer);
            let compiled = lenient(&texts).or_else(|_| lenient(&folded)).map_err(|_| mistake.clone())?;
            refusals[index] = Some(mistake);
            Ok::<_, Mistake>(compiled)
        })?;
        self.builder.graph.refusals.extend(refusals.into_iter().flatten());
        Ok(compiled)
    }

    fn expr(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<(Expr, FieldWatches), Mistake> {
        let expr = self.compile(&[yaml], |texts, failing| {
            Expr::compile_with(&texts[0], allowed, failing).map_err(|error| (0, error))
        })?;
        self.builder.want_fields(expr.field_names());
        for path in expr.paths() {
            let span = self.locate(yaml, CompileError { message: String::new(), span: path.span.clone() }).span;
            self.builder.note_read(path.variable, path.names.clone(), span);
        }
        let watches = self.builder.watch_fields(expr.paths());
        Ok((expr, watches))
    }

    /// Points into the expression.
    pub fn locate(&self, yaml: &Yaml, CompileError { message, span }: CompileError) -> Mistake {
        let Content::Scalar { text, plain } = &yaml.content else { return yaml.mistake(message) };
        let mistake = match self.text.get(yaml.span.clone()).and_then(|written| as_written(text, span, written)) {
            Some(Span { start, end }) => Mistake::at(&(yaml.span.start + start..yaml.span.start + end), message),
            None => yaml.mistake(message),
        };
        let cut_short = *plain && self.text.get(yaml.span.end..).is_some_and(|rest| rest.starts_with(','));
        if cut_short && text.matches('(').count() > text.matches(')').count() {
            with_comma_hint(mistake)
        } else {
            mistake
        }
    }

    pub fn condition(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<Func<bool>, Mistake> {
        let (expr, watches) = self.expr(yaml, allowed)?;
        let uses = uses(&expr);
        Ok(Func::new(expr.clone(), move |scope| expr.test(watches.observe(scope))).using(uses))
    }

    /// An expression, or a mapping of field names to values, or a list of them.
    pub fn value(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<Func<Value>, Mistake> {
        match &yaml.content {
            Content::Scalar { .. } => {
                let (expr, watches) = self.expr(yaml, allowed)?;
                // Of a windowed key, `key` is only the inner part.
                let (uses, is_key) = (uses(&expr), expr.is(Variable::Key) && !allowed.contains(&Variable::Window));
                Ok(Func::new(expr.clone(), move |scope| expr.eval(watches.observe(scope)))
                    .using(uses)
                    .keeping_key(is_key))
            }
            Content::List(items) => {
                let items = items.iter().map(|item| self.value(item, allowed)).collect::<Result<Vec<_>, _>>()?;
                let text = format!("[{}]", items.iter().map(Func::to_string).collect::<Vec<_>>().join(", "));
                let uses = Uses::all(items.iter().map(|item| &item.uses));
                Ok(Func::new(text, move |scope| {
                    items.iter().map(|item| item.call(scope)).collect::<Result<_, _>>().map(Value::List)
                })
                .using(uses))
            }
            Content::Map(_) => {
                let mut fields = Vec::new();
                for (name, field) in yaml.entries()? {
                    fields.push((Text::from(name.text_of("a field's name")?), self.value(field, allowed)?));
                }
                Ok(object(fields))
            }
        }
    }

    /// An expression that gives a list. NULL is an empty one.
    pub fn items(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<Func<Vec<Value>>, Mistake> {
        let list = self.value(yaml, allowed)?;
        let uses = list.uses.clone();
        Ok(Func::new(list.clone(), move |scope| match list.call(scope)? {
            Value::List(items) => Ok(items.to_vec()),
            Value::Null => Ok(Vec::new()),
            other => Err(DataError::new(format_args!("`{list}` must give a list, not {}", other.describe()))),
        })
        .using(uses))
    }
}

/// Where a part of a scalar's `text` stands in the file. Quotes, escapes and folded lines only add
/// characters or change white space, so the text's other characters are there in order.
fn as_written(text: &str, part: Span, written: &str) -> Option<Span> {
    if let Some(at) = written.find(text.trim_end()) {
        return Some(at + part.start..at + part.end);
    }
    let mut rest = written.char_indices();
    let mut found = 0..0;
    for (index, wanted) in text.char_indices().filter(|(index, c)| !c.is_whitespace() && *index < part.end) {
        let (at, _) = rest.find(|(_, c)| *c == wanted)?;
        found = if index <= part.start { at } else { found.start }..at + wanted.len_utf8();
    }
    Some(found)
}

pub(super) fn object(fields: Vec<(Text, Func<Value>)>) -> Func<Value> {
    let text = fields.iter().map(|(name, field)| format!("{name}: {field}")).collect::<Vec<_>>().join(", ");
    let names: FieldNames = fields.iter().map(|(name, _)| name.clone()).collect();
    let uses = Uses::all(fields.iter().map(|(_, field)| &field.uses));
    let terms = fields.iter().map(|(name, field)| (name.clone(), field.term())).collect();
    Func::new(format_args!("{{{text}}}"), move |scope: &Scope<'_>| {
        let mut values = rillway_record::FieldValues::with_capacity(fields.len());
        for (_, field) in &fields {
            values.push(field.call(scope)?);
        }
        Ok(Object::of_values(names.clone(), values).into())
    })
    .using(uses)
    .of_fields(terms)
}

/// What the expressions of a step can see. A table's row is judged again when it is replaced or
/// looked up, so only what the row keeps is there to see.
pub(super) fn variables(of_table: bool, windowed: bool, extra: &[Variable]) -> Vec<Variable> {
    let own = if of_table { &[Variable::Key, Variable::Value, Variable::Timestamp] } else { Variable::RECORD };
    own.iter().chain(windowed.then_some(&Variable::Window)).chain(extra).copied().collect()
}
