//! Compiles the expressions in a file to formulas.

use rillway_expr::{Aggregation, CompileError, Expr, FailingConstants, Input, Variable};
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
            let (text, written) = (yaml.expression()?, self.text.get(yaml.span.clone()).unwrap_or_default());
            let bind = |text: &str| self.parameters.bind(text).map_err(|error| self.locate(yaml, error));
            texts.push(bind(&altered::with_comments_ended(text, written))?.text);
            folded.push(bind(text)?.text);
            refusals
                .push(yaml.quote.and_then(|quote| altered::refusal(text, written, quote)).map(|it| yaml.mistake(it)));
            self.builder.remarks.notes.extend(altered::bare_date(text).map(|note| yaml.mistake(note)));
        }
        let compiled = compile(&texts, FailingConstants::Refuse).or_else(|(index, error)| {
            let mistake = refusals[index].clone().unwrap_or_else(|| self.locate_bound(scalars[index], error));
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
        self.matching_expr(yaml, allowed, &[])
    }

    /// As [`Self::expr`], for a place that also sees the names of a row pattern.
    pub fn matching_expr(&mut self, yaml: &Yaml, allowed: &[Variable], matched: &[String]) -> Result<Formula, Mistake> {
        let expr = self.compile(&[yaml], |texts, failing| {
            Expr::compile_matching(&texts[0], allowed, matched, failing).map_err(|error| (0, error))
        })?;
        self.builder.want_fields(expr.field_names());
        for path in expr.paths() {
            let span = self.locate_bound(yaml, CompileError { message: String::new(), span: path.span.clone() }).span;
            self.builder.note_read(path.variable, path.names.clone(), span);
        }
        Ok(Formula::Sql(expr))
    }

    /// As [`Self::locate`], for a place in the expression as it was compiled, with its parameters' values.
    fn locate_bound(&self, yaml: &Yaml, mut error: CompileError) -> Mistake {
        let written = self.text.get(yaml.span.clone()).unwrap_or_default();
        let text = altered::with_comments_ended(yaml.expression().unwrap_or_default(), written);
        if let Ok(bound) = self.parameters.bind(&text) {
            error.span = bound.origin(error.span);
        }
        self.locate(yaml, error)
    }

    /// Points into the expression.
    pub fn locate(&self, yaml: &Yaml, CompileError { message, span }: CompileError) -> Mistake {
        let (Content::Scalar { plain, .. }, Ok(text)) = (&yaml.content, yaml.expression()) else {
            return yaml.mistake(message);
        };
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
        self.matching_value(yaml, allowed, &[])
    }

    pub fn matching_value(
        &mut self,
        yaml: &Yaml,
        allowed: &[Variable],
        matched: &[String],
    ) -> Result<Formula, Mistake> {
        let mut value = |yaml: &Yaml| self.matching_value(yaml, allowed, matched);
        match &yaml.content {
            Content::Scalar { .. } => self.matching_expr(yaml, allowed, matched),
            Content::List(items) => items.iter().map(value).collect::<Result<_, _>>().map(Formula::List),
            Content::Map(_) => {
                let field = |(name, field): (&Yaml, &Yaml)| Ok((name.text_of("a field's name")?.into(), value(field)?));
                yaml.entries()?.into_iter().map(field).collect::<Result<_, _>>().map(Formula::Object)
            }
        }
    }

    /// Named expressions over aggregates.
    pub fn aggregation(
        &mut self,
        fields: &[(String, &Yaml)],
        allowed: &[Variable],
        input: Input,
    ) -> Result<Aggregation, Mistake> {
        let aggregation = self.compile(&Vec::from_iter(fields.iter().map(|(_, expr)| *expr)), |texts, failing| {
            let named = fields.iter().zip(texts).map(|((name, _), text)| (name.as_str(), text.as_str()));
            Aggregation::compile_with(&Vec::from_iter(named), allowed, input, failing)
        })?;
        self.builder.want_fields(aggregation.field_names());
        Ok(aggregation)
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
