//! `SELECT` and its clauses.

use rillway_plan::{Mistake, WindowShape};
use rillway_record::time::MAX_DURATION;
use sqlparser::tokenizer::Token;

use super::ast::{Aliased, Emit, Expr, Item, Join, JoinKind, Name, Query, Spanned, Window, Within, unit_millis};
use super::expressions;
use super::tokens::Tokens;
use super::types::NamedTypes;

const MAX_JOINS: usize = 20;
const MAX_ITEMS: usize = 2000;

/// Words that can be names, but that start a clause where an alias could stand.
const CLAUSES: [&str; 5] = ["WINDOW", "WITHIN", "PARTITION", "EMIT", "LIMIT"];

const JOINS: [(&str, JoinKind); 8] = [
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
];

pub(super) fn read(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Query, Mistake> {
    let start = tokens.here().start;
    tokens.need("SELECT")?;
    let items = tokens.list(|tokens| tokens.spanned(|tokens| item(tokens, types)))?;
    if let Some(beyond) = items.get(MAX_ITEMS) {
        return Err(beyond.mistake(format_args!("a query selects at most {MAX_ITEMS} columns")));
    }
    let from = tokens.need("FROM").and_then(|()| aliased(tokens))?;
    let mut joins = Vec::new();
    while let Spanned { it: Some(kind), span } =
        tokens.spanned(|tokens| Ok(JOINS.iter().find(|(words, _)| tokens.take(words)).map(|(_, kind)| *kind)))?
    {
        if joins.len() == MAX_JOINS {
            return Err(Mistake::at(&span, format_args!("a query has at most {MAX_JOINS} joins")));
        }
        let (kind, with, within) = (Spanned::new(kind, span), aliased(tokens)?, clause(tokens, "WITHIN", within)?);
        joins.push(Join { kind, with, within, on: tokens.need("ON").and_then(|()| expressions::read(tokens, types))? });
    }
    let condition =
        |tokens: &mut Tokens<'_>, word| tokens.take(word).then(|| expressions::read(tokens, types)).transpose();
    let keys = |tokens: &mut Tokens<'_>, words| if tokens.take(words) { keys(tokens, types) } else { Ok(Vec::new()) };
    let emit = |tokens: &mut Tokens<'_>| {
        if tokens.take("FINAL") { Ok(Emit::Final) } else { tokens.need("CHANGES").map(|()| Emit::Changes) }
    };
    Ok(Query {
        items,
        from,
        joins,
        window: clause(tokens, "WINDOW", window)?,
        filter: condition(tokens, "WHERE")?,
        group_by: keys(tokens, "GROUP BY")?,
        partition_by: keys(tokens, "PARTITION BY")?,
        having: condition(tokens, "HAVING")?,
        emit: clause(tokens, "EMIT", emit)?,
        limit: clause(tokens, "LIMIT", Tokens::count)?,
        span: tokens.since(start),
    })
}

fn clause<'a, T>(
    tokens: &mut Tokens<'a>,
    word: &str,
    read: impl FnOnce(&mut Tokens<'a>) -> Result<T, Mistake>,
) -> Result<Option<Spanned<T>>, Mistake> {
    tokens
        .is_word_at(0, word)
        .then(|| tokens.spanned(|tokens| tokens.need(word).and_then(|()| read(tokens))))
        .transpose()
}

fn alias(tokens: &mut Tokens<'_>) -> Result<Option<Name>, Mistake> {
    let is_implied = tokens.is_name_at(0) && !CLAUSES.iter().any(|word| tokens.is_word_at(0, word));
    (tokens.take("AS") || is_implied).then(|| tokens.name("an alias")).transpose()
}

fn aliased(tokens: &mut Tokens<'_>) -> Result<Aliased, Mistake> {
    let name = tokens.name("the name of a stream or table")?;
    Ok(Aliased { alias: alias(tokens)?.unwrap_or_else(|| name.clone()), name })
}

fn item(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Item, Mistake> {
    if tokens.take_sign(Token::Mul) {
        return Ok(Item::All(None));
    }
    if *tokens.peek_at(1) == Token::Period && *tokens.peek_at(2) == Token::Mul {
        let source = tokens.name("the name of a stream or table")?;
        (0..2).for_each(|_| tokens.advance());
        return Ok(Item::All(Some(source)));
    }
    let expr = expressions::read(tokens, types)?;
    if tokens.take_sign(Token::Arrow) {
        return tokens.need_sign(Token::Mul).map(|()| Item::Fields(expr));
    }
    Ok(Item::Single(expr, alias(tokens)?))
}

/// The expressions of a `BY` clause, which may all stand in one pair of parentheses.
fn keys(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Vec<Expr>, Mistake> {
    let mut depth = 0;
    let within_first = (0..).map(|ahead| tokens.peek_at(ahead)).map_while(|token| {
        depth += i32::from(matches!(token, Token::LParen | Token::LBracket))
            - i32::from(matches!(token, Token::RParen | Token::RBracket));
        (depth > 0 && *token != Token::EOF).then_some(depth == 1 && *token == Token::Comma)
    });
    let is_enclosed = { within_first }.any(|is_comma| is_comma) && tokens.take_sign(Token::LParen);
    let keys = tokens.list(|tokens| expressions::read(tokens, types))?;
    if is_enclosed { tokens.need_sign(Token::RParen).map(|()| keys) } else { Ok(keys) }
}

fn duration(tokens: &mut Tokens<'_>) -> Result<i64, Mistake> {
    let (start, count) = (tokens.here().start, tokens.count()?);
    let unit = if let Token::Word(word) = tokens.peek() { unit_millis(&word.value) } else { None };
    let unit = unit.ok_or_else(|| tokens.expected("`MILLISECONDS`, `SECONDS`, `MINUTES`, `HOURS` or `DAYS`"))?;
    tokens.advance();
    let millis = u128::from(count) * unit as u128;
    let too_long = || Mistake::at(&tokens.since(start), "the limit is 1000 years");
    if millis <= MAX_DURATION.as_millis() { Ok(millis as i64) } else { Err(too_long()) }
}

fn within(tokens: &mut Tokens<'_>) -> Result<Within, Mistake> {
    let has_two = tokens.take_sign(Token::LParen);
    let before = duration(tokens)?;
    let mut after = before;
    if has_two {
        after = tokens.need_sign(Token::Comma).and_then(|()| duration(tokens))?;
        tokens.need_sign(Token::RParen)?;
    }
    Ok(Within { before, after, grace: tokens.take("GRACE PERIOD").then(|| duration(tokens)).transpose()? })
}

fn window(tokens: &mut Tokens<'_>) -> Result<Window, Mistake> {
    if *tokens.peek_at(1) != Token::LParen {
        tokens.name("`TUMBLING`, `HOPPING` or `SESSION`")?;
    }
    let kind = ["TUMBLING", "HOPPING", "SESSION"].into_iter().find(|kind| tokens.take(kind));
    let kind = kind.ok_or_else(|| tokens.expected("`TUMBLING`, `HOPPING` or `SESSION`"))?;
    tokens.need_sign(Token::LParen)?;
    let shape = if kind == "SESSION" {
        WindowShape::Session { gap: duration(tokens)? }
    } else {
        let size = tokens.need("SIZE").and_then(|()| duration(tokens))?;
        let advance = match kind {
            "HOPPING" => tokens
                .need_sign(Token::Comma)
                .and_then(|()| tokens.need("ADVANCE BY"))
                .and_then(|()| duration(tokens))?,
            _ => size,
        };
        WindowShape::Hopping { size, advance, offset: 0 }
    };
    let mut window = Window { shape, retention: None, grace: None };
    while tokens.take_sign(Token::Comma) {
        if window.retention.is_none() && tokens.take("RETENTION") {
            window.retention = Some(duration(tokens)?);
        } else if window.grace.is_none() && tokens.take("GRACE PERIOD") {
            window.grace = Some(duration(tokens)?);
        } else {
            return Err(tokens.expected("`RETENTION` or `GRACE PERIOD`"));
        }
    }
    tokens.need_sign(Token::RParen).map(|()| window)
}
