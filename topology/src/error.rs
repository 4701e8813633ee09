use std::fmt;
use std::ops::Range;

/// Bytes of a topology file.
pub type Span = Range<usize>;

/// Why a topology is refused. For a file, it shows the line with the text underlined.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

/// A [`TopologyError`] that is not yet rendered against its file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub(crate) message: String,
    pub(crate) span: Option<Span>,
}

impl Mistake {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), span: None }
    }

    pub(crate) fn at(span: &Span, message: impl fmt::Display) -> Self {
        Self::new(message).or_at(Some(span))
    }

    pub(crate) fn or_at(self, span: Option<&Span>) -> Self {
        Self { span: self.span.or_else(|| span.cloned()), ..self }
    }
}

impl From<Mistake> for TopologyError {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.message)
    }
}

#[derive(Debug)]
pub(crate) struct File {
    pub name: String,
    pub text: String,
}

impl File {
    pub fn render(&self, mistake: Mistake) -> TopologyError {
        const CHARS_EACH_SIDE: usize = 100;
        let (name, message) = (printable(&self.name), printable(&mistake.message));
        let Some(span) = mistake.span else { return TopologyError(format!("{name}: {message}")) };
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let line = before.matches('\n').count() + 1;
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let column = lead.chars().count() + 1;
        let lead: String = lead.chars().skip((column - 1).saturating_sub(CHARS_EACH_SIDE)).collect();
        let tail: String = rest.lines().next().unwrap_or_default().chars().take(CHARS_EACH_SIDE).collect();
        let marked = tail[..tail.floor_char_boundary(span.len())].chars().count().max(1);
        let gutter = " ".repeat(line.to_string().len());
        TopologyError(format!(
            "{name}:{line}:{column}: {message}\n{line} | {}\n{gutter} | {}{}",
            printable(&(lead.clone() + &tail)),
            " ".repeat(lead.chars().count()),
            "^".repeat(marked)
        ))
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
