//! Statements.

use rillway_plan::Mistake;
use rillway_schema::Column;
use sqlparser::tokenizer::Token;

use super::ast::{Constraint, Create, CreateFunction, Element, Explained, Kind, Name, Spanned, Statement};
use super::tokens::Tokens;
use super::types::{self, NamedTypes};
use super::{expressions, queries};

const MAX_STATEMENTS: usize = 1000;
const MAX_COLUMNS: usize = 2000;

/// ksqlDB's statements that have no counterpart here, with what to do instead.
const UNSUPPORTED: [(&str, &str); 9] = [
    ("ALTER", "edit the CREATE statement, and submit the script again"),
    ("ASSERT", "write the cases in a test file for `rillway test`"),
    ("DEFINE", "write the values in place of the variables"),
    ("PAUSE", "use `rillway pause`"),
    ("PRINT", "use `rillway consume`"),
    ("RESUME", "use `rillway resume`"),
    ("RUN", "put the statements in one script"),
    ("TERMINATE", "DROP the stream or table that the query writes"),
    ("UNDEFINE", "write the values in place of the variables"),
];

/// Each statement's span has its `;`, which the last may lack. `types` gains and loses what they name.
pub fn parse(text: &str, types: &mut NamedTypes) -> Result<Vec<Spanned<Statement>>, Mistake> {
    let (mut tokens, mut statements) = (Tokens::new(text)?, Vec::new());
    while *tokens.peek() != Token::EOF {
        if tokens.take_sign(Token::SemiColon) {
            continue;
        } else if statements.len() == MAX_STATEMENTS {
            return Err(Mistake::at(&tokens.here(), format_args!("a script has at most {MAX_STATEMENTS} statements")));
        }
        statements.push(tokens.spanned(|tokens| {
            let statement = if tokens.take("EXPLAIN") { explain(tokens, types) } else { statement(tokens, types) }?;
            if *tokens.peek() == Token::EOF {
                Ok(statement)
            } else {
                tokens.need_sign(Token::SemiColon).map(|()| statement)
            }
        })?);
    }
    Ok(statements)
}

fn explain(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Statement, Mistake> {
    Ok(Statement::Explain(match tokens.peek_at(1) {
        Token::SemiColon | Token::EOF => {
            Explained::Named(tokens.name("a statement, or the name of a stream or table")?)
        }
        _ => Explained::Statement(tokens.spanned(|tokens| statement(tokens, &mut types.clone()))?.into()),
    }))
}

fn statement(tokens: &mut Tokens<'_>, types: &mut NamedTypes) -> Result<Statement, Mistake> {
    if let Some((verb, advice)) = UNSUPPORTED.iter().find(|(verb, _)| tokens.is_word_at(0, verb)) {
        return Err(Mistake::at(&tokens.here(), format_args!("{verb} is not supported; {advice}")));
    }
    Ok(if tokens.take("SET") {
        let name = tokens.text("a setting's name in quotes")?;
        tokens.need_sign(Token::Eq)?;
        Statement::Set(name, Some(tokens.text("a value in quotes")?))
    } else if tokens.take("UNSET") {
        Statement::Set(tokens.text("a setting's name in quotes")?, None)
    } else if tokens.take("CREATE TYPE") {
        let (if_not_exists, name) = (tokens.take("IF NOT EXISTS"), tokens.name("the type's name")?);
        let of = tokens.need("AS").and_then(|()| types::read(tokens, types))?;
        if types.contains_key(&name.it) && !if_not_exists {
            return Err(name.mistake(format_args!("there is a type `{}` already", name.it)));
        }
        types.entry(name.it.clone()).or_insert(of);
        Statement::Type(name)
    } else if tokens.take("DROP TYPE") {
        let (if_exists, name) = (tokens.take("IF EXISTS"), tokens.name("the type's name")?);
        if types.remove(&name.it).is_none() && !if_exists {
            return Err(name.mistake(format_args!("there is no type `{}`", name.it)));
        }
        Statement::Type(name)
    } else if tokens.take("CREATE FUNCTION") {
        Statement::Function(function(tokens, types)?)
    } else if tokens.take("CREATE") {
        Statement::Create(create(tokens, types)?)
    } else if tokens.take("INSERT INTO") {
        insert(tokens, types)?
    } else if tokens.take("DROP") {
        let (kind, if_exists, name) = (kind(tokens)?, tokens.take("IF EXISTS"), tokens.name("a name")?);
        Statement::Drop { kind, name, if_exists, deletes_topic: tokens.take("DELETE TOPIC") }
    } else if tokens.is_word_at(0, "SELECT") {
        Statement::Select(queries::read(tokens, types)?)
    } else if tokens.take("SHOW") || tokens.take("LIST") {
        Statement::Show(tokens.name("what to show")?)
    } else if tokens.take("DESCRIBE") {
        Statement::Describe(tokens.name("the name of a stream or table")?)
    } else {
        return Err(tokens.expected("a statement, such as `CREATE STREAM`"));
    })
}

fn kind(tokens: &mut Tokens<'_>) -> Result<Kind, Mistake> {
    let kind = [Kind::Stream, Kind::Table].into_iter().find(|kind| tokens.take(&kind.to_string()));
    kind.ok_or_else(|| tokens.expected("`STREAM`, `TABLE` or `TYPE`"))
}

fn create(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Create, Mistake> {
    let (or_replace, is_read_only, kind) = (tokens.take("OR REPLACE"), tokens.take("SOURCE"), kind(tokens)?);
    let (if_not_exists, name) = (tokens.take("IF NOT EXISTS"), tokens.name("a name")?);
    let mut elements = Vec::new();
    if tokens.take_sign(Token::LParen) {
        elements = tokens.list_until(Token::RParen, |tokens| tokens.spanned(|tokens| element(tokens, types)))?;
    }
    if let Some(beyond) = elements.get(MAX_COLUMNS) {
        return Err(beyond.mistake(format_args!("the limit is {MAX_COLUMNS} columns")));
    }
    let mut properties = Vec::new();
    if tokens.take("WITH") {
        properties = tokens.need_sign(Token::LParen).and_then(|()| tokens.list_until(Token::RParen, property))?;
    }
    let has_query = elements.is_empty() && !is_read_only && tokens.take("AS");
    let query = has_query.then(|| queries::read(tokens, types)).transpose()?;
    Ok(Create { kind, name, or_replace, if_not_exists, is_read_only, elements, properties, query })
}

fn function(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<CreateFunction, Mistake> {
    let name = tokens.name("the function's name")?;
    let parameter =
        |tokens: &mut Tokens<'_>| tokens.name("a parameter's name").and_then(|_| types::read(tokens, types));
    tokens.need_sign(Token::LParen)?;
    let parameters =
        if tokens.take_sign(Token::RParen) { Vec::new() } else { tokens.list_until(Token::RParen, parameter)? };
    let result = tokens.need("RETURNS").and_then(|()| types::read(tokens, types))?;
    tokens.need("WITH").and_then(|()| tokens.need_sign(Token::LParen))?;
    Ok(CreateFunction { name, parameters, result, properties: tokens.list_until(Token::RParen, property)? })
}

fn element(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Element, Mistake> {
    let column = Column::new(tokens.name("a column's name")?.it, types::read(tokens, types)?);
    let constraint = if tokens.take("KEY") {
        Constraint::Key
    } else if tokens.take("PRIMARY KEY") {
        Constraint::PrimaryKey
    } else if tokens.take("HEADERS") {
        Constraint::Header(None)
    } else if tokens.take("HEADER") {
        let name = tokens.need_sign(Token::LParen).and_then(|()| tokens.text("a header's name in quotes"))?;
        tokens.need_sign(Token::RParen).map(|()| Constraint::Header(Some(name.it)))?
    } else {
        Constraint::None
    };
    Ok(Element { column, constraint })
}

fn property(tokens: &mut Tokens<'_>) -> Result<(Name, Name), Mistake> {
    let mut name = tokens.text("").or_else(|_| tokens.name("a property's name"))?;
    name.it.make_ascii_uppercase();
    tokens.need_sign(Token::Eq)?;
    let value = tokens.spanned(|tokens| {
        let sign = if tokens.take_sign(Token::Minus) { "-" } else { "" };
        let value = match tokens.peek() {
            Token::SingleQuotedString(text) | Token::Number(text, false) => format!("{sign}{text}"),
            word if tokens.is_word_at(0, "TRUE") || tokens.is_word_at(0, "FALSE") => word.to_string(),
            _ => return Err(tokens.expected("a value, such as text in single quotes")),
        };
        tokens.advance();
        Ok(value)
    })?;
    Ok((name, value))
}

fn insert(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Result<Statement, Mistake> {
    let target = tokens.name("the name of a stream")?;
    if tokens.is_word_at(0, "SELECT") {
        return Ok(Statement::Insert(target, queries::read(tokens, types)?));
    }
    let mut columns = Vec::new();
    if tokens.take_sign(Token::LParen) {
        columns = tokens.list_until(Token::RParen, |tokens| tokens.name("a column's name"))?;
    }
    if !tokens.take("VALUES") {
        return Err(tokens.expected("`SELECT` or `VALUES`"));
    }
    tokens.need_sign(Token::LParen)?;
    let values = tokens.list_until(Token::RParen, |tokens| expressions::read(tokens, types))?;
    Ok(Statement::InsertValues { target, columns, values })
}
