//! Which words are keywords, and the one spelling of a sequence of tokens.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Variable;

/// Keywords that stand apart from a following bracket.
const OPERATORS: &[Keyword] = &[
    AND, AS, BETWEEN, BOTH, CASE, DISTINCT, ELSE, ESCAPE, FILTER, FOR, FROM, ILIKE, IN, INTERVAL, IS, LAMBDA, LEADING,
    LIKE, NOT, OR, THEN, TRAILING, WHEN, WHERE,
];
const OPERANDS: &[Keyword] = &[CAST, DOUBLE, END, FALSE, NULL, PRECISION, TRUE, TRY_CAST];
const SPECIAL_CALLS: &[Keyword] = &[EXTRACT, POSITION, SUBSTR, SUBSTRING, TRIM];
const UNITS: &[Keyword] = &[
    YEAR,
    YEARS,
    QUARTER,
    MONTH,
    MONTHS,
    WEEK,
    WEEKS,
    DAY,
    DAYS,
    HOUR,
    HOURS,
    MINUTE,
    MINUTES,
    SECOND,
    SECONDS,
    MILLISECOND,
    MILLISECONDS,
    MICROSECOND,
    MICROSECONDS,
];
const TYPED_TEXT: &[Keyword] = &[DATE, TIMESTAMP, TIMESTAMPTZ];

/// Turns every word that expressions do not need as a keyword into a plain name, so that `left`,
/// `offset` and `value.order` parse. Returns the normalised text.
///
/// Stores keep that text to judge upgrades by, so it is spelled here and not by `sqlparser`.
pub fn classify(tokens: &mut [TokenWithSpan]) -> String {
    let mut text = String::new();
    let mut brackets = Vec::new();
    let mut previous = Token::EOF;
    let (mut after_operand, mut attached) = (false, true);
    for index in 0..tokens.len() {
        let next = tokens.get(index + 1).map_or(Token::EOF, |next| next.token.clone());
        let token = &mut tokens[index].token;
        let starts_entry = brackets.last() == Some(&Token::LBrace) && matches!(previous, Token::LBrace | Token::Comma);
        let spelling = spell(token, &previous, &next, starts_entry, after_operand);
        let attaches = match token {
            Token::RParen | Token::RBracket | Token::RBrace | Token::Comma | Token::Colon | Token::DoubleColon => true,
            Token::LParen | Token::LBracket | Token::Period => after_operand,
            _ => false,
        };
        // Two minus signs together would start a comment.
        if !(attached || attaches) || (previous == Token::Minus && *token == Token::Minus) {
            text.push(' ');
        }
        text.push_str(&spelling);
        attached = match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                brackets.push(token.clone());
                true
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                brackets.pop();
                false
            }
            Token::Period | Token::DoubleColon => true,
            Token::Minus | Token::Plus => !after_operand,
            _ => false,
        };
        after_operand = match token {
            Token::Word(word) => !OPERATORS.contains(&word.keyword) && ![ZONE, BY].contains(&word.keyword),
            Token::RParen | Token::RBracket | Token::RBrace | Token::Number(..) | Token::SingleQuotedString(_) => true,
            _ => false,
        };
        previous = token.clone();
    }
    text
}

fn spell(token: &mut Token, previous: &Token, next: &Token, starts_entry: bool, after_operand: bool) -> String {
    let word = match token {
        Token::Word(word) => word,
        Token::SingleQuotedString(text) => return format!("'{}'", text.replace('\'', "''")),
        Token::DoubleEq => return "=".into(),
        Token::Neq => return "<>".into(),
        other => return other.to_string(),
    };
    let is_field = starts_entry || *previous == Token::Period || matches!(next, Token::Assignment | Token::RArrow);
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let is_in_phrase = match word.keyword {
        AT => is(next, TIME),
        TIME => is(previous, AT),
        ZONE => is(previous, TIME),
        ORDER => is(next, BY),
        BY => is(previous, ORDER),
        ASC | DESC | NULLS => after_operand,
        FIRST | LAST => is(previous, NULLS),
        _ => false,
    };
    if !is_field && matches!(next, Token::Period | Token::LBracket) && Variable::named(&word.value).is_some() {
        word.quote_style = None;
    }
    let among = |keywords: &[Keyword]| keywords.contains(&word.keyword);
    let is_call = *next == Token::LParen;
    let is_keyword = among(OPERATORS)
        || among(OPERANDS)
        || is_in_phrase
        || (among(UNITS) && !is_call)
        || (among(TYPED_TEXT) && matches!(next, Token::SingleQuotedString(_)));
    if is_field || !(is_keyword || (is_call && among(SPECIAL_CALLS))) {
        word.keyword = NoKeyword;
    }
    let is_type = *previous == Token::DoubleColon || is(previous, AS);
    let spelling = match word.quote_style {
        Some(_) => format!("\"{}\"", word.value.replace('"', "\"\"")),
        None if is_field => word.value.clone(),
        None if is_keyword || is_type => word.value.to_ascii_uppercase(),
        None => word.value.to_ascii_lowercase(),
    };
    if starts_entry {
        // Without quotes, `sqlparser` reads `{ts`, `{t` and `{d` as the start of an ODBC literal.
        word.quote_style = Some('"');
    }
    spelling
}
