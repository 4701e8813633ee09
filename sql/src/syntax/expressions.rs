//! Expressions, from the operators that bind most loosely to those that bind most tightly.

use rillway_plan::Mistake;
use sqlparser::tokenizer::Token;

use super::ast::{Expr, Op};
use super::tokens::Tokens;
use super::types::{self, NamedTypes};

/// Each level takes up to three in the expression that it becomes, whose own limit is 100.
const MAX_DEPTH: usize = 40;

/// The most text that a CASE may stand for by repeating its operand in each arm.
const MAX_REPEATED_BYTES: usize = 64 << 10;

type Parsed = Result<Expr, Mistake>;

pub(super) fn read(tokens: &mut Tokens<'_>, types: &NamedTypes) -> Parsed {
    Parser { tokens, types, depth: 0 }.expression()
}

struct Parser<'p, 'a> {
    tokens: &'p mut Tokens<'a>,
    types: &'p NamedTypes,
    depth: usize,
}

fn height(expr: &Expr) -> usize {
    1 + expr.it.args.iter().map(height).max().unwrap_or(0)
}

impl Parser<'_, '_> {
    fn too_deep(&self) -> Mistake {
        Mistake::at(&self.tokens.here(), format_args!("the expression is nested more than {MAX_DEPTH} levels deep"))
    }

    /// A chain of operators deepens the tree without the parser recursing, so each node is measured.
    fn node(&self, start: usize, op: Op, args: Vec<Expr>) -> Parsed {
        Some(Expr::of(op, args, self.tokens.since(start)))
            .filter(|it| height(it) <= MAX_DEPTH)
            .ok_or_else(|| self.too_deep())
    }

    fn deeper(&mut self, read: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let expr = if self.depth > MAX_DEPTH { Err(self.too_deep()) } else { read(self) };
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Parsed {
        self.deeper(|this| this.chain("OR", Op::Or, |this| this.chain("AND", Op::And, Self::negation)))
    }

    fn chain(&mut self, word: &str, op: Op, term: fn(&mut Self) -> Parsed) -> Parsed {
        let (start, mut terms) = (self.tokens.here().start, vec![term(self)?]);
        while self.tokens.take(word) {
            terms.push(term(self)?);
        }
        if terms.len() == 1 { Ok(terms.remove(0)) } else { self.node(start, op, terms) }
    }

    fn negation(&mut self) -> Parsed {
        let start = self.tokens.here().start;
        if !self.tokens.take("NOT") {
            return self.predicate();
        }
        let operand = self.deeper(Self::negation)?;
        self.node(start, Op::Not, vec![operand])
    }

    fn predicate(&mut self) -> Parsed {
        let (start, mut args) = (self.tokens.here().start, vec![self.value()?]);
        let comparison = match self.tokens.peek() {
            Token::Eq => Some("="),
            Token::Neq => Some("<>"),
            Token::Lt => Some("<"),
            Token::LtEq => Some("<="),
            Token::Gt => Some(">"),
            Token::GtEq => Some(">="),
            _ => None,
        };
        let is_test = self.tokens.take("IS");
        let is_negated = comparison.is_none() && self.tokens.take("NOT");
        let op = if is_test && self.tokens.take("DISTINCT FROM") {
            args.push(self.value()?);
            Op::IsDistinct
        } else if is_test {
            self.tokens.need("NULL").map(|()| Op::IsNull)?
        } else if let Some(comparison) = comparison {
            self.tokens.advance();
            args.push(self.value()?);
            Op::Compare(comparison)
        } else if self.tokens.take("BETWEEN") {
            args.push(self.value()?);
            self.tokens.need("AND")?;
            args.push(self.value()?);
            Op::Between
        } else if self.tokens.take("IN") {
            self.tokens.need_sign(Token::LParen)?;
            args.push(self.expression()?);
            while self.tokens.take_sign(Token::Comma) {
                args.push(self.expression()?);
            }
            self.tokens.need_sign(Token::RParen).map(|()| Op::In)?
        } else if self.tokens.take("LIKE") {
            args.push(self.value()?);
            let escape = self.tokens.take("ESCAPE").then(|| self.tokens.text("a character in quotes")).transpose()?;
            Op::Like(escape.map(|it| it.it))
        } else if is_negated {
            return Err(self.tokens.expected("`BETWEEN`, `IN` or `LIKE`"));
        } else {
            return Ok(args.remove(0));
        };
        let predicate = self.node(start, op, args)?;
        if is_negated { self.node(start, Op::Not, vec![predicate]) } else { Ok(predicate) }
    }

    fn value(&mut self) -> Parsed {
        let (start, mut parts) = (self.tokens.here().start, vec![self.sum()?]);
        while self.tokens.take_sign(Token::StringConcat) {
            parts.push(self.sum()?);
        }
        if parts.len() == 1 { Ok(parts.remove(0)) } else { self.node(start, Op::Call("CONCAT".into()), parts) }
    }

    fn sum(&mut self) -> Parsed {
        self.arithmetic(&[(Token::Plus, "+"), (Token::Minus, "-")], |this| {
            this.arithmetic(&[(Token::Mul, "*"), (Token::Div, "/"), (Token::Mod, "%")], Self::signed)
        })
    }

    fn arithmetic(&mut self, signs: &[(Token, &'static str)], term: fn(&mut Self) -> Parsed) -> Parsed {
        let (start, mut left) = (self.tokens.here().start, term(self)?);
        while let Some((_, sign)) = signs.iter().find(|(sign, _)| self.tokens.take_sign(sign.clone())) {
            let right = term(self)?;
            left = self.node(start, Op::Arithmetic(sign), vec![left, right])?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Parsed {
        let start = self.tokens.here().start;
        if self.tokens.take_sign(Token::Plus) {
            return self.deeper(Self::signed);
        } else if !self.tokens.take_sign(Token::Minus) {
            return self.path();
        }
        // The least integer has no positive counterpart to negate.
        if let Token::Number(digits, false) = self.tokens.peek().clone() {
            self.tokens.advance();
            return self.node(start, Op::Number(format!("-{digits}")), Vec::new());
        }
        let operand = self.deeper(Self::signed)?;
        self.node(start, Op::Negate, vec![operand])
    }

    fn path(&mut self) -> Parsed {
        let (start, mut expr) = (self.tokens.here().start, self.primary()?);
        loop {
            expr = if self.tokens.take_sign(Token::LBracket) {
                let index = self.expression()?;
                self.tokens.need_sign(Token::RBracket)?;
                self.node(start, Op::Index, vec![expr, index])?
            } else if *self.tokens.peek_at(1) != Token::Mul && self.tokens.take_sign(Token::Arrow) {
                let name = self.tokens.name("a field's name")?;
                self.node(start, Op::Field(name.it), vec![expr])?
            } else {
                return Ok(expr);
            };
        }
    }

    fn primary(&mut self) -> Parsed {
        let start = self.tokens.here().start;
        let literal = match self.tokens.peek() {
            Token::Number(digits, false) => Some(Op::Number(digits.clone())),
            Token::SingleQuotedString(text) => Some(Op::Text(text.clone())),
            _ if self.tokens.is_word_at(0, "NULL") => Some(Op::Null),
            _ if self.tokens.is_word_at(0, "TRUE") => Some(Op::Boolean(true)),
            _ if self.tokens.is_word_at(0, "FALSE") => Some(Op::Boolean(false)),
            _ => None,
        };
        let (op, args) = if let Some(literal) = literal {
            self.tokens.advance();
            (literal, Vec::new())
        } else if self.tokens.take_sign(Token::LParen) {
            let inner = self.expression()?;
            return self.tokens.need_sign(Token::RParen).map(|()| inner);
        } else if self.tokens.take("CASE") {
            (Op::Case, self.case()?)
        } else if self.tokens.take("CAST") {
            let operand = self.tokens.need_sign(Token::LParen).and_then(|()| self.expression())?;
            let to = self.tokens.need("AS").and_then(|()| types::read(self.tokens, self.types))?;
            self.tokens.need_sign(Token::RParen).map(|()| (Op::Cast(to), vec![operand]))?
        } else {
            self.named()?
        };
        self.node(start, op, args)
    }

    /// `CASE x WHEN y` stands for `CASE WHEN x = y`.
    fn case(&mut self) -> Result<Vec<Expr>, Mistake> {
        let operand = (!self.tokens.is_word_at(0, "WHEN")).then(|| self.value()).transpose()?;
        if operand.as_ref().is_some_and(|operand| operand.find(&|op| *op == Op::Case).is_some()) {
            return Err(self.tokens.expected("no CASE within the operand of a CASE"));
        }
        let (mut args, repeated) = (Vec::new(), operand.as_ref().map_or(0, |it| it.span.end - it.span.start));
        while args.is_empty() || self.tokens.is_word_at(0, "WHEN") {
            if repeated * args.len() / 2 > MAX_REPEATED_BYTES {
                return Err(self.tokens.expected("fewer arms in a CASE whose operand is so long"));
            }
            let when = self.tokens.need("WHEN").and_then(|()| self.expression())?;
            args.push(match &operand {
                Some(operand) => self.node(when.span.start, Op::Compare("="), vec![operand.clone(), when])?,
                None => when,
            });
            args.push(self.tokens.need("THEN").and_then(|()| self.expression())?);
        }
        if self.tokens.take("ELSE") {
            args.push(self.expression()?);
        }
        self.tokens.need("END").map(|()| args)
    }

    /// A column, a call or a constructor.
    fn named(&mut self) -> Result<(Op, Vec<Expr>), Mistake> {
        if !self.tokens.is_name_at(0) {
            return Err(self.tokens.expected("an expression"));
        }
        let (name, mut args) = (self.tokens.name("an expression")?.it, Vec::new());
        let close = match self.tokens.peek().clone() {
            Token::LBracket if name == "ARRAY" => Token::RBracket,
            Token::LParen => Token::RParen,
            _ if self.tokens.take_sign(Token::Period) => {
                return Ok((Op::Name(Some(name), self.tokens.name("a column's name")?.it), args));
            }
            _ => return Ok((Op::Name(None, name), args)),
        };
        self.tokens.advance();
        let (mut fields, mut is_first) = (Vec::new(), true);
        let counts_rows = name == "COUNT" && self.tokens.take_sign(Token::Mul);
        while !counts_rows
            && (if is_first { *self.tokens.peek() != close } else { self.tokens.take_sign(Token::Comma) })
        {
            match name.as_str() {
                "STRUCT" => fields.push(self.tokens.name("a field's name")?.it),
                "MAP" => args.push(self.expression()?),
                _ => {}
            }
            if matches!(name.as_str(), "STRUCT" | "MAP") {
                self.tokens.need_sign(Token::Assignment)?;
            }
            args.push(self.argument()?);
            is_first = false;
        }
        self.tokens.need_sign(close)?;
        let op = match name.as_str() {
            "ARRAY" => Op::Array,
            "MAP" => Op::Map,
            "STRUCT" => Op::Struct(fields),
            _ => Op::Call(name.to_ascii_uppercase()),
        };
        Ok((op, args))
    }

    fn argument(&mut self) -> Parsed {
        let start = self.tokens.here().start;
        let is_listed = *self.tokens.peek() == Token::LParen;
        let is_parameter =
            |ahead: &usize| self.tokens.is_name_at(*ahead) || *self.tokens.peek_at(*ahead) == Token::Comma;
        let arrow = if is_listed { 2 + (1..).take_while(is_parameter).count() } else { 1 };
        if *self.tokens.peek_at(arrow) != Token::RArrow {
            return self.expression();
        }
        let parameter = |tokens: &mut Tokens<'_>| tokens.name("a parameter's name").map(|name| name.it);
        let parameters = match self.tokens.take_sign(Token::LParen) {
            true => self.tokens.list_until(Token::RParen, parameter)?,
            false => vec![parameter(self.tokens)?],
        };
        let body = self.tokens.need_sign(Token::RArrow).and_then(|()| self.expression())?;
        self.node(start, Op::Lambda(parameters), vec![body])
    }
}
