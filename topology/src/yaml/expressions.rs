//! Compiles the expressions in a file to formulas.

use rillway_expr::{CompileError, Expr, FailingConstants, Variable};
use rillway_plan::{Formula, Mistake, Span};
use rillway_record::Text;

use super::altered;
use super::fields::with_comma_hint;
use super::lowering::Lowering;
use super::tree::{Content, Yaml};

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
            self.builder.remarks.notes.extend(altered::bare_date(text).map(|note| yaml.mistake(note)));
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
        self.builder.remarks.refusals.extend(refusals.into_iter().flatten());
        Ok(compiled)
    }

    /// One SQL expression, as a condition must be.
    pub fn expr(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<Formula, Mistake> {
        let expr = self.compile(&[yaml], |texts, failing| {
            Expr::compile_with(&texts[0], allowed, failing).map_err(|error| (0, error))
        })?;
        self.builder.want_fields(expr.field_names());
        for path in expr.paths() {
            let span = self.locate(yaml, CompileError { message: String::new(), span: path.span.clone() }).span;
            self.builder.note_read(path.variable, path.names.clone(), span);
        }
        Ok(Formula::Sql(expr))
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

    /// An expression, or a mapping of field names to values, or a list of them.
    pub fn value(&mut self, yaml: &Yaml, allowed: &[Variable]) -> Result<Formula, Mistake> {
        match &yaml.content {
            Content::Scalar { .. } => self.expr(yaml, allowed),
            Content::List(items) => {
                items.iter().map(|item| self.value(item, allowed)).collect::<Result<_, _>>().map(Formula::List)
            }
            Content::Map(_) => self.named_values(yaml, "a field's name", allowed).map(|it| Formula::Object(it.into())),
        }
    }

    /// A mapping of names to values. `what` says what the names are.
    pub fn named_values(
        &mut self,
        yaml: &Yaml,
        what: &str,
        allowed: &[Variable],
    ) -> Result<Vec<(Text, Formula)>, Mistake> {
        let entry = |(name, value): (&Yaml, &Yaml)| Ok((name.text_of(what)?.into(), self.value(value, allowed)?));
        yaml.entries()?.into_iter().map(entry).collect()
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

/// What the expressions of a step can see. A table's row is judged again when it is replaced or
/// looked up, so only what the row keeps is there to see.
pub(super) fn variables(of_table: bool, windowed: bool, extra: &[Variable]) -> Vec<Variable> {
    let own = if of_table { &[Variable::Key, Variable::Value, Variable::Timestamp] } else { Variable::RECORD };
    own.iter().chain(windowed.then_some(&Variable::Window)).chain(extra).copied().collect()
}
