use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::limits::{MAX_OPERATORS, MAX_SOURCE_BYTES};

/// The part of DuckDB's syntax that expressions use. It also bounds one parse.
#[derive(Debug, Default)]
pub struct ExpressionDialect {
    /// A chain of operators deepens the tree without the parser recursing, so its own limit misses it.
    operators: Cell<usize>,
    /// The parser backtracks, which some nestings make exponential.
    operands: Cell<usize>,
    list_follows: Cell<bool>,
}

impl ExpressionDialect {
    pub fn has_too_many_operators(&self) -> bool {
        self.operators.get() > MAX_OPERATORS
    }
}

fn spend(spent: &Cell<usize>, limit: usize) -> Option<Result<Expr, ParserError>> {
    spent.set(spent.get() + 1);
    // The one error that backtracking does not swallow.
    (spent.get() > limit).then_some(Err(ParserError::RecursionLimitExceeded))
}

/// Whether the next operator is `[NOT] IN` without a parenthesis.
fn is_in_list(parser: &Parser) -> bool {
    let token = |ahead| &parser.peek_nth_token_ref(ahead).token;
    let is = |ahead, keyword| matches!(token(ahead), Token::Word(word) if word.keyword == keyword);
    let at = usize::from(is(0, Keyword::NOT));
    is(at, Keyword::IN) && *token(at + 1) != Token::LParen
}

impl Dialect for ExpressionDialect {
    /// `//` is only read for this type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_part(c)
    }

    /// Otherwise a malformed CASE is retried as a name, and its error is lost.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if self.list_follows.take() {
            // `sqlparser` reads `x IN list` as `x IN (list)`. A node that nothing else gives tells them apart.
            return Some(parser.parse_subexpr(self.prec_value(Precedence::Eq)).map(|list| Expr::Prior(Box::new(list))));
        }
        spend(&self.operands, MAX_SOURCE_BYTES)
    }

    fn parse_infix(&self, parser: &mut Parser, _: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        self.list_follows.set(is_in_list(parser));
        spend(&self.operators, MAX_OPERATORS)
    }

    fn supports_in_unparenthesized_expr(&self) -> bool {
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            // DuckDB binds these alike, and just more loosely than `+`.
            Token::StringConcat | Token::Arrow | Token::LongArrow => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            Token::Colon | Token::Assignment => Some(Ok(self.prec_unknown())),
            _ => None,
        }
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_dictionary_syntax(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_lambda_keyword_syntax(&self) -> bool {
        true
    }

    fn supports_named_fn_args_with_assignment_operator(&self) -> bool {
        true
    }

    /// Otherwise a named argument is only tried, and an error in its value is lost.
    fn supports_named_fn_args_with_expr_name(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }
}
