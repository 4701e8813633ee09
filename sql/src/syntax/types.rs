//! Types as they are declared.

use std::collections::BTreeMap;

use rillway_plan::Mistake;
use rillway_record::{Decimal, did_you_mean};
use rillway_schema::{Column, Type};
use sqlparser::tokenizer::Token;

use super::tokens::Tokens;

const MAX_DEPTH: usize = 20;
/// A named type counts in full wherever it is used, so that a short script cannot declare a huge one.
const MAX_PARTS: usize = 2000;

/// What `CREATE TYPE` has named.
pub type NamedTypes = BTreeMap<String, Type>;

const SIMPLE: [(&str, Type); 11] = [
    ("BOOLEAN", Type::Boolean),
    ("INT", Type::Int),
    ("INTEGER", Type::Int),
    ("BIGINT", Type::BigInt),
    ("DOUBLE", Type::Double),
    ("STRING", Type::String),
    ("VARCHAR", Type::String),
    ("BYTES", Type::Bytes),
    ("TIMESTAMP", Type::Timestamp),
    ("DATE", Type::Date),
    ("TIME", Type::Time),
];

fn parts(of: &Type) -> usize {
    match of {
        Type::Array(inner) | Type::Map(inner) => 1 + parts(inner),
        Type::Struct(fields) => 1 + fields.iter().map(|field| parts(&field.of)).sum::<usize>(),
        _ => 1,
    }
}

pub fn parse_type(text: &str) -> Result<Type, Mistake> {
    read(&mut Tokens::new(text)?, &NamedTypes::new())
}

pub(super) fn read(tokens: &mut Tokens<'_>, named: &NamedTypes) -> Result<Type, Mistake> {
    nested(tokens, named, 0, &mut 0)
}

fn nested(tokens: &mut Tokens<'_>, named: &NamedTypes, depth: usize, count: &mut usize) -> Result<Type, Mistake> {
    let name = tokens.name("a type")?;
    let own = named.get(&name.it);
    *count += own.map_or(1, parts);
    if depth + own.map_or(0, Type::depth) > MAX_DEPTH || *count > MAX_PARTS {
        return Err(name.mistake(format_args!("a type has at most {MAX_DEPTH} levels and {MAX_PARTS} parts")));
    }
    let mut inner = |tokens: &mut Tokens<'_>| nested(tokens, named, depth + 1, count);
    match name.it.as_str() {
        "ARRAY" => {
            let item = tokens.need_sign(Token::Lt).and_then(|()| inner(tokens))?;
            tokens.need_sign(Token::Gt).map(|()| Type::array(item))
        }
        "MAP" => {
            let key = tokens.need_sign(Token::Lt).and_then(|()| tokens.spanned(&mut inner))?;
            if key.it != Type::String {
                return Err(key.mistake(format_args!("the keys of a map must be STRING, not {}", key.it)));
            }
            let value = tokens.need_sign(Token::Comma).and_then(|()| inner(tokens))?;
            tokens.need_sign(Token::Gt).map(|()| Type::map(value))
        }
        "STRUCT" if tokens.take_sign(Token::Neq) => Ok(Type::Struct(Vec::new())),
        "STRUCT" => {
            tokens.need_sign(Token::Lt)?;
            let mut fields = Vec::<Column>::new();
            for (name, of) in
                tokens.list_until(Token::Gt, |tokens| Ok((tokens.name("a field's name")?, inner(tokens)?)))?
            {
                if fields.iter().any(|field| field.name == name.it) {
                    return Err(name.mistake(format_args!("the field `{}` is declared twice", name.it)));
                }
                fields.push(Column::new(name.it, of));
            }
            Ok(Type::Struct(fields))
        }
        "DECIMAL" => {
            tokens.need_sign(Token::LParen)?;
            match tokens.list_until(Token::RParen, Tokens::count)?[..] {
                [precision, scale] if (1..=Decimal::MAX_DIGITS.into()).contains(&precision) && scale <= precision => {
                    Ok(Type::Decimal { precision: precision as u32, scale: scale as u32 })
                }
                _ => Err(Mistake::at(
                    &tokens.since(name.span.start),
                    format_args!(
                        "write DECIMAL(precision, scale), with 1 to {} digits and a scale within them",
                        Decimal::MAX_DIGITS
                    ),
                )),
            }
        }
        other => {
            if other == "VARCHAR" && *tokens.peek() == Token::LParen && tokens.is_word_at(1, "STRING") {
                tokens.advance();
                tokens.need("STRING").and_then(|()| tokens.need_sign(Token::RParen))?;
            }
            let simple = SIMPLE.iter().find(|(known, _)| *known == other).map(|(_, of)| of.clone());
            simple.or(own.cloned()).ok_or_else(|| {
                let known = SIMPLE.iter().map(|(name, _)| *name).chain(named.keys().map(String::as_str));
                name.mistake(format_args!("unknown type `{other}`{}", did_you_mean(other, known)))
            })
        }
    }
}
