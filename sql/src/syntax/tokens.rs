//! A cursor over the tokens of a script.

use rillway_plan::{Mistake, Span};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::ast::{Name, Spanned};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_NAME_CHARS: usize = 255;

/// Words that are no names unless they are quoted.
const RESERVED: [&str; 31] = [
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "CREATE", "DISTINCT", "ELSE", "END", "FALSE", "FROM", "FULL",
    "GROUP", "HAVING", "IN", "INNER", "IS", "JOIN", "LEFT", "LIKE", "NOT", "NULL", "ON", "OR", "RIGHT", "SELECT",
    "THEN", "TRUE", "WHEN", "WHERE",
];

/// The words that a statement can start with.
const VERBS: [&str; 16] = [
    "CREATE",
    "SET",
    "UNSET",
    "INSERT",
    "DROP",
    "SELECT",
    "SHOW",
    "LIST",
    "DESCRIBE",
    "EXPLAIN",
    "DEFINE",
    "ALTER",
    "TERMINATE",
    "ASSERT",
    "RUN",
    "PRINT",
];

#[derive(Debug)]
struct KsqlDialect;

impl Dialect for KsqlDialect {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_ascii_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_' || c == '@'
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

/// Whether the text is SQL. Behind any comments, a topology file never starts with a verb that no colon follows.
pub fn starts_as_script(text: &str) -> bool {
    let mut text = text;
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';' || c == '\u{feff}');
        match text.strip_prefix("--") {
            Some(comment) => text = comment.split_once('\n').unwrap_or_default().1,
            None => break,
        }
    }
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    text.starts_with("/*")
        || (VERBS.iter().any(|verb| verb.eq_ignore_ascii_case(word)) && !rest.trim_start().starts_with(':'))
}

/// Whether the text ends with a `;` that is in no quotes or comment.
pub fn is_complete(text: &str) -> bool {
    Tokens::new(text).is_ok_and(|tokens| tokens.all.last().is_none_or(|last| last.it == Token::SemiColon))
}

/// Where the statements are, whether or not they are valid.
pub fn statement_spans(text: &str) -> Result<Vec<Span>, Mistake> {
    let tokens = Tokens::new(text)?;
    let statements =
        tokens.all.split_inclusive(|token| token.it == Token::SemiColon).filter(|all| all[0].it != Token::SemiColon);
    Ok(statements.map(|all| all[0].span.start..all[all.len() - 1].span.end).collect())
}

pub(super) struct Tokens<'a> {
    text: &'a str,
    all: Vec<Spanned<Token>>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, Mistake> {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(Mistake::new(format_args!(
                "the script takes {} bytes, and the limit is {MAX_SCRIPT_BYTES}",
                text.len()
            )));
        }
        // Places come in order, so one pass over the text finds the bytes of all.
        let (mut chars, mut here) = (text.chars(), Location::new(1, 1));
        let mut offset = |place: Location| {
            while here < place
                && let Some(c) = chars.next()
            {
                here =
                    if c == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
            }
            text.len() - chars.as_str().len()
        };
        let tokens = Tokenizer::new(&KsqlDialect, text).tokenize_with_location().map_err(|error| {
            let at = offset(error.location);
            let message = match error.message.as_str() {
                cause if cause.starts_with("Unterminated string") => "this text has no closing quote",
                cause if cause.starts_with("Expected close delimiter") => "this name has no closing quote",
                cause if cause.contains("comment") => "a comment has no closing `*/`",
                cause => cause,
            };
            Mistake::at(&(at..at + 1), message)
        })?;
        let mut all = Vec::new();
        for token in tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
            let span = offset(token.span.start)..offset(token.span.end);
            match token.token {
                // Only types have it, as the end of two.
                Token::ShiftRight => all.extend(span.map(|at| Spanned::new(Token::Gt, at..at + 1))),
                other => all.push(Spanned::new(other, span)),
            }
        }
        Ok(Self { text, all, next: 0 })
    }

    pub fn peek_at(&self, ahead: usize) -> &Token {
        self.all.get(self.next + ahead).map_or(&Token::EOF, |token| &token.it)
    }

    pub fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    pub fn advance(&mut self) {
        self.next += 1;
    }

    /// The place of the next token, or the end of the last.
    pub fn here(&self) -> Span {
        let end = self.all.last().map_or(0, |last| last.span.end);
        self.all.get(self.next).map_or(end..end, |token| token.span.clone())
    }

    /// From `start` to the end of the last token that was taken.
    pub fn since(&self, start: usize) -> Span {
        start..self.all[..self.next.min(self.all.len())].last().map_or(start, |last| last.span.end.max(start))
    }

    pub fn spanned<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Mistake>) -> Result<Spanned<T>, Mistake> {
        let start = self.here().start;
        Ok(Spanned::new(read(self)?, self.since(start)))
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let found: String = self.text[self.here()].chars().take(40).collect();
        let found = if found.is_empty() { "the end of the script".into() } else { format!("`{found}`") };
        Mistake::at(&self.here(), format_args!("expected {what}, found {found}"))
    }

    pub fn is_word_at(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek_at(ahead), Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
    }

    /// Takes these words, with spaces between them, if all come next.
    pub fn take(&mut self, words: &str) -> bool {
        let is_next = words.split(' ').enumerate().all(|(ahead, word)| self.is_word_at(ahead, word));
        self.next += if is_next { words.split(' ').count() } else { 0 };
        is_next
    }

    pub fn need(&mut self, words: &str) -> Result<(), Mistake> {
        if self.take(words) { Ok(()) } else { Err(self.expected(&format!("`{words}`"))) }
    }

    pub fn take_sign(&mut self, sign: Token) -> bool {
        let is_next = *self.peek() == sign;
        self.next += usize::from(is_next);
        is_next
    }

    pub fn need_sign(&mut self, sign: Token) -> Result<(), Mistake> {
        if self.take_sign(sign.clone()) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    pub fn is_name_at(&self, ahead: usize) -> bool {
        matches!(self.peek_at(ahead), Token::Word(_)) && !RESERVED.iter().any(|word| self.is_word_at(ahead, word))
    }

    pub fn name(&mut self, what: &str) -> Result<Name, Mistake> {
        let name = match self.peek() {
            Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
            Token::Word(word) if self.is_name_at(0) => word.value.to_ascii_uppercase(),
            Token::Word(_) => {
                let Mistake { message, span } = self.expected(what);
                return Err(Mistake { message: message + "; as a name, that word needs backticks", span });
            }
            _ => return Err(self.expected(what)),
        };
        let name = Spanned::new(name, self.here());
        if !(1..=MAX_NAME_CHARS).contains(&name.it.chars().count()) {
            return Err(name.mistake(format_args!("a name has from 1 to {MAX_NAME_CHARS} characters")));
        }
        self.advance();
        Ok(name)
    }

    pub fn text(&mut self, what: &str) -> Result<Name, Mistake> {
        let Token::SingleQuotedString(text) = self.peek() else { return Err(self.expected(what)) };
        let text = Spanned::new(text.clone(), self.here());
        self.advance();
        Ok(text)
    }

    pub fn count(&mut self) -> Result<u64, Mistake> {
        let count = if let Token::Number(digits, false) = self.peek() { digits.parse().ok() } else { None };
        let count = count.ok_or_else(|| self.expected("a whole number"))?;
        self.advance();
        Ok(count)
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        let mut items = vec![read(self)?];
        while self.take_sign(Token::Comma) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Any number, up to and with the closing bracket.
    pub fn list_until<T>(
        &mut self,
        close: Token,
        read: impl FnMut(&mut Self) -> Result<T, Mistake>,
    ) -> Result<Vec<T>, Mistake> {
        let items = if *self.peek() == close { Vec::new() } else { self.list(read)? };
        if self.take_sign(close.clone()) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }
}
