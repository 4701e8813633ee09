use std::fmt;
use std::ops::Range;

/// A range of bytes in a topology file.
pub type Span = Range<usize>;

/// What is wrong with a topology, and where in its file if it has one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub message: String,
    pub span: Option<Span>,
}

impl Mistake {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), span: None }
    }

    pub fn at(span: &Span, message: impl fmt::Display) -> Self {
        Self::new(message).or_at(Some(span))
    }

    pub fn or_at(self, span: Option<&Span>) -> Self {
        Self { span: self.span.or_else(|| span.cloned()), ..self }
    }
}
