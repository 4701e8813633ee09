//! From text to `sqlparser`'s tree, and from places in that tree back to the text.

mod dialect;
mod odd_names;
mod placeholders;
mod words;

use std::ops::Range;

use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use self::dialect::ExpressionDialect;
pub use self::odd_names::blame_odd_name;
pub use self::placeholders::{placeholders, text_literal};
use crate::CompileError;
use crate::error::excerpt;
use crate::limits::{MAX_DEPTH, MAX_OPERATORS, MAX_SOURCE_BYTES};

pub struct Source<'a> {
    pub text: &'a str,
    pub tree: ast::Expr,
    pub normalised: String,
    tokens: Vec<TokenWithSpan>,
}

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Result<Self, CompileError> {
        Self::read(text).map_err(|error| blame_odd_name(text, error))
    }

    fn read(text: &'a str) -> Result<Self, CompileError> {
        let whole = |message: String| CompileError::new(message, 0..text.len());
        if text.len() > MAX_SOURCE_BYTES {
            return Err(whole(format!("the expression is longer than the limit of {MAX_SOURCE_BYTES} bytes")));
        }
        let dialect = ExpressionDialect::default();
        let mut tokens = Tokenizer::new(&dialect, text).tokenize_with_location().map_err(|error| {
            CompileError::new(in_our_words(&error.message), offset(text, error.location)..text.len())
        })?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        if tokens.is_empty() {
            return Err(whole("the expression is empty".into()));
        }
        let normalised = words::classify(&mut tokens);

        let mut parser =
            Parser::new(&dialect).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens.clone());
        let tree = parser.parse_expr().map_err(|error| match error {
            ParserError::RecursionLimitExceeded if dialect.has_too_many_operators() => {
                whole(format!("the expression has more than {MAX_OPERATORS} operators"))
            }
            ParserError::RecursionLimitExceeded => too_deep(text),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => locate(text, &tokens, &message),
        })?;
        let next = parser.peek_token();
        if next.token != Token::EOF {
            let span = bytes(text, next.span);
            let found = excerpt(&text[span.clone()]);
            let message = format!("expected an operator or the end of the expression, found `{found}`");
            return Err(CompileError::new(message, span));
        }
        Ok(Self { text, tree, normalised, tokens })
    }

    /// The bytes of `span`, widened until its brackets balance: `sqlparser` leaves them out.
    pub fn range(&self, span: Span) -> Range<usize> {
        let mut first = self.tokens.partition_point(|token| token.span.start < span.start);
        let mut end = self.tokens.partition_point(|token| token.span.end <= span.end);
        if first >= end {
            return 0..self.text.len();
        }
        let step = |index: usize| match self.tokens[index].token {
            Token::LParen | Token::LBracket | Token::LBrace => 1,
            Token::RParen | Token::RBracket | Token::RBrace => -1,
            _ => 0,
        };
        let (mut level, mut lowest) = (0, 0);
        for index in first..end {
            level += step(index);
            lowest = lowest.min(level);
        }
        level -= lowest;
        while lowest < 0 && first > 0 {
            first -= 1;
            lowest += step(first);
        }
        while level > 0 && end < self.tokens.len() {
            level += step(end);
            end += 1;
        }
        bytes(self.text, Span::new(self.tokens[first].span.start, self.tokens[end - 1].span.end))
    }

    /// The bytes of a call, from its name to its closing parenthesis.
    pub fn call_range(&self, name: Span) -> Range<usize> {
        let opening = self.tokens.iter().find(|token| token.span.start >= name.end);
        self.range(opening.map_or(name, |opening| name.union(&opening.span)))
    }
}

pub fn too_deep(text: &str) -> CompileError {
    CompileError::new(format_args!("the expression is nested more than {MAX_DEPTH} levels deep"), 0..text.len())
}

/// `sqlparser` gives the place of a syntax error only as part of the message.
fn locate(text: &str, tokens: &[TokenWithSpan], message: &str) -> CompileError {
    let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let token = located.and_then(|(_, place)| tokens.iter().find(|token| token.span.start == place)).or(tokens.last());
    let span = token.map_or(0..text.len(), |token| bytes(text, token.span));
    CompileError::new(in_our_words(located.map_or(message, |(message, _)| message)), span)
}

fn in_our_words(message: &str) -> String {
    match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
        Some((wanted, found)) => {
            let wanted = if wanted.contains(' ') { wanted.into() } else { format!("`{wanted}`") };
            let found =
                if found == "EOF" { "the end of the expression".into() } else { format!("`{}`", excerpt(found)) };
            format!("expected {wanted}, found {found}")
        }
        None if message.starts_with("Unterminated string") => "this text has no closing quote".into(),
        None => format!("not a valid expression: {}", excerpt(message)),
    }
}

fn bytes(text: &str, span: Span) -> Range<usize> {
    offset(text, span.start)..offset(text, span.end)
}

/// Lines and columns count from 1, and columns count characters.
fn offset(text: &str, place: Location) -> usize {
    let line: usize = text.split_inclusive('\n').take(place.line.saturating_sub(1) as usize).map(str::len).sum();
    text[line..].char_indices().nth(place.column.saturating_sub(1) as usize).map_or(text.len(), |(at, _)| line + at)
}
