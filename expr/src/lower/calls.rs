//! Calls of functions and aggregates.

use std::ops::RangeInclusive;

use rillway_record::did_you_mean;
use sqlparser::ast::{self, Expr as Sql, FunctionArg, FunctionArgExpr, Ident, TrimWhereField};

use super::FailingConstants;
use super::operators::not;
use super::{Lowered, Lowering};
use crate::CompileError;
use crate::allowance;
use crate::calls::{self, Declared};
use crate::error::excerpt;
use crate::functions::{self, ANY_NUMBER, Function, Setting, ksql, syntax};
use crate::node::Node;

/// Functions that choose which of their arguments to evaluate, and so are nodes of their own.
const LAZY: [(&str, RangeInclusive<usize>); 11] = [
    ("coalesce", 1..=ANY_NUMBER),
    ("ifnull", 2..=2),
    ("if", 3..=3),
    ("try", 1..=1),
    ("list_transform", 2..=2),
    ("list_filter", 2..=2),
    ("list_reduce", 3..=3),
    ("ksql_recover", 1..=1),
    ("ksql_required", 1..=1),
    ("ksql_optional", 1..=1),
    ("ksql_headers", 1..=1),
];

const NOT_DETERMINISTIC: [&str; 6] = ["now", "today", "random", "uuid", "gen_random_uuid", "get_current_timestamp"];

/// The name of every function and aggregate, aliases included, but not of those that only SQL scripts need.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let eager = functions::all().flat_map(|function| function.names.iter().copied());
    let all = eager.chain(LAZY.map(|(name, _)| name)).chain(super::aggregates::names());
    all.filter(|name| !name.starts_with(ksql::PREFIX))
}

impl Lowering<'_> {
    pub(super) fn function(&mut self, call: &ast::Function) -> Lowered {
        let (Some(written), ast::FunctionArguments::List(list)) =
            (call.name.0.last().and_then(|part| part.as_ident()), &call.args)
        else {
            return Err(self.unsupported(&self.source.tree));
        };
        let name = written.value.to_ascii_lowercase();
        if !name.starts_with(ksql::PREFIX) && function_names().all(|known| known != name) {
            let function = calls::declared().into_iter().find(|function| function.name == name);
            return self.declared_call(
                function.ok_or_else(|| self.unknown_function(written, &name))?,
                written,
                call,
                list,
            );
        }
        if let Some(aggregate) = self.aggregate((written, &name), call, list) {
            return aggregate;
        }
        if list.duplicate_treatment.is_some() || call.filter.is_some() || !list.clauses.is_empty() {
            return Err(
                self.call_error(written, "is not an aggregate, so it takes neither DISTINCT nor FILTER nor ORDER BY")
            );
        }
        if let Some(function @ Function { setting: Setting::Named(from), .. }) = functions::named(&name) {
            self.check_count(written, list.args.len(), function.counts.clone())?;
            return self.call_with_names(written, function, list.args.split_at(*from));
        }
        let arguments: Option<Vec<_>> = list.args.iter().map(plain_argument).collect();
        let Some(arguments) = arguments.filter(|_| call.parameters == ast::FunctionArguments::None) else {
            return Err(self.call_error(written, "takes only plain arguments"));
        };
        if let Some((name, counts)) = LAZY.into_iter().find(|(lazy, _)| *lazy == name) {
            self.check_count(written, arguments.len(), counts)?;
            return self.lazy_call(name, &arguments);
        }
        let function = functions::named(&name).ok_or_else(|| self.unknown_function(written, &name))?;
        self.check_count(written, arguments.len(), function.counts.clone())?;
        let (fewest, most) = function.counts.clone().into_inner();
        if matches!(function.setting, Setting::FewestOrMost) && ![fewest, most].contains(&arguments.len()) {
            let given = arguments.len();
            return Err(self.call_error(written, format_args!("takes {fewest} or {most} arguments, not {given}")));
        }
        if name == "strftime" {
            // It takes its arguments in either order.
            self.refuse_zone_of_local_time(arguments[0], arguments[1])?;
            self.refuse_zone_of_local_time(arguments[1], arguments[0])?;
        }
        if name == "timezone" { self.at_time_zone(arguments[0], arguments[1]) } else { self.call(function, &arguments) }
    }

    fn declared_call(
        &mut self,
        function: Declared,
        written: &Ident,
        call: &ast::Function,
        list: &ast::FunctionArgumentList,
    ) -> Lowered {
        let is_plain = list.duplicate_treatment.is_none()
            && list.clauses.is_empty()
            && call.filter.is_none()
            && call.parameters == ast::FunctionArguments::None;
        let arguments = list.args.iter().map(plain_argument).collect::<Option<Vec<_>>>().filter(|_| is_plain);
        let arguments =
            self.lower_all(arguments.ok_or_else(|| self.call_error(written, "takes only plain arguments"))?)?;
        // It is never folded, as compiling must run none of the user's code.
        self.inputs += 1;
        self.reads.functions.push(function.clone());
        Ok(Node::Declared(function.name, arguments))
    }

    fn call_with_names(
        &mut self,
        written: &Ident,
        function: &'static Function,
        (plain, named): (&[FunctionArg], &[FunctionArg]),
    ) -> Lowered {
        let plain: Option<Vec<_>> = plain.iter().map(plain_argument).collect();
        let named = named.iter().map(|argument| match argument {
            FunctionArg::ExprNamed { name: Sql::Identifier(name), arg: FunctionArgExpr::Expr(value), .. } => {
                Some((name, value))
            }
            _ => None,
        });
        let Some((plain, named)) = plain.zip(named.collect::<Option<Vec<_>>>()) else {
            let object = if matches!(function.setting, Setting::Named(0)) { "" } else { "an object, and then " };
            return Err(self.call_error(written, format_args!("takes {object}fields written as `name := x`")));
        };
        let mut arguments = self.lower_all(plain)?;
        arguments.push(self.object(&named)?);
        Ok(Node::Call { function, arguments, regex: None })
    }

    fn unknown_function(&self, written: &Ident, name: &str) -> CompileError {
        let message = if NOT_DETERMINISTIC.contains(&name) {
            format!("`{name}` is not available, since a replay must give the same result; the record has `timestamp`")
        } else {
            let declared = calls::declared();
            let names =
                declared.iter().map(|function| function.name.as_str()).chain(function_names().map(|it| it as _));
            format!("unknown function `{}`{}", excerpt(name), did_you_mean(name, names))
        };
        self.error_at(written, message)
    }

    pub(super) fn call_error(&self, name: &Ident, problem: impl std::fmt::Display) -> CompileError {
        let shown = excerpt(&name.value).to_ascii_lowercase();
        CompileError::new(format_args!("`{shown}` {problem}"), self.source.call_range(name.span))
    }

    pub(super) fn check_count(
        &self,
        name: &Ident,
        given: usize,
        counts: RangeInclusive<usize>,
    ) -> Result<(), CompileError> {
        let wanted = match counts.into_inner() {
            (least, most) if (least..=most).contains(&given) => return Ok(()),
            (1, 1) => "1 argument".into(),
            (least, ANY_NUMBER) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(self.call_error(name, format_args!("takes {wanted}, not {given}")))
    }

    pub(super) fn call(&mut self, function: &'static Function, written: &[&Sql]) -> Lowered {
        let mut arguments = Vec::new();
        for (index, sql) in written.iter().enumerate() {
            let is_interval = matches!(function.setting, Setting::Interval(at) if at == index);
            arguments.push(if is_interval { self.interval(sql) } else { self.lower(sql) }?);
        }
        let constants: Vec<_> = arguments.iter().map(Node::constant).collect();
        let has_pattern = matches!(function.setting, Setting::Pattern(..)) && constants[1].is_some();
        match allowance::check() {
            Err(error) if has_pattern && self.failing == FailingConstants::Refuse => {
                return Err(self.error(written[1], error));
            }
            // The plan compiles the pattern when it is read again.
            Err(_) if has_pattern => return Ok(Node::Call { function, arguments, regex: None }),
            _ => {}
        }
        let regex = function.prepare(&constants).map_err(|(index, error)| self.error(written[index], error))?;
        allowance::spend(regex.as_ref().map_or(0, |regex| regex.footprint()));
        Ok(Node::Call { function, arguments, regex })
    }

    fn lazy_call(&mut self, name: &str, arguments: &[&Sql]) -> Lowered {
        match name {
            "try" => self.conditionally(arguments[0]).map(|operand| Node::Try(Box::new(operand))),
            "if" => {
                let branches = vec![[self.lower(arguments[0])?, self.conditionally(arguments[1])?]];
                Ok(Node::Case { operand: None, branches, otherwise: Box::new(self.conditionally(arguments[2])?) })
            }
            "list_transform" => self.over_list(arguments[0], arguments[1], 1).map(Node::Transform),
            "list_filter" => self.over_list(arguments[0], arguments[1], 1).map(Node::Filter),
            "list_reduce" => {
                let [list, body] = *self.over_list(arguments[0], arguments[1], 2)?;
                Ok(Node::Reduce(Box::new([list, body, self.lower(arguments[2])?])))
            }
            "ksql_recover" => self.conditionally(arguments[0]).map(|operand| Node::Recover(Box::new(operand))),
            "ksql_required" => self.lower(arguments[0]).map(|operand| Node::Required(Box::new(operand))),
            "ksql_optional" => self.conditionally(arguments[0]).map(|operand| Node::Optional(Box::new(operand))),
            "ksql_headers" => self.lower(arguments[0]).map(|_| Node::HeaderList),
            _ => self.lower_in_turn(arguments).map(Node::Coalesce),
        }
    }

    fn over_list(&mut self, list: &Sql, lambda: &Sql, count: usize) -> Result<Box<[Node; 2]>, CompileError> {
        let (parameters, body) = match lambda {
            Sql::Lambda(ast::LambdaFunction { params, body, .. }) if params.len() == count => (params, body),
            _ if count == 2 => {
                return Err(self.error(lambda, "expected a lambda of two parameters, such as `lambda sum, x: sum + x`"));
            }
            _ => return Err(self.error(lambda, "expected a lambda of one parameter, such as `lambda x: x + 1`")),
        };
        let list = self.lower(list)?;
        self.elements.extend(parameters.iter().map(|parameter| parameter.name.value.clone()));
        let body = self.conditionally(body)?;
        self.elements.truncate(self.elements.len() - count);
        Ok(Box::new([list, body]))
    }

    /// Calls that SQL writes with keywords or brackets.
    pub(super) fn special_call(&mut self, sql: &Sql) -> Lowered {
        let constant;
        let (function, arguments): (_, Vec<&Sql>) = match sql {
            Sql::Array(list) => (functions::named("list_value"), list.elem.iter().collect()),
            Sql::Position { expr, r#in } => (functions::named("strpos"), vec![r#in, expr]),
            Sql::Extract { field, expr, .. } => {
                let part = field.to_string().trim_matches('\'').into();
                constant = Sql::value(ast::Value::SingleQuotedString(part));
                (functions::named("date_part"), vec![&constant, expr])
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                constant = Sql::value(ast::Value::Number("1".into(), false));
                let start = substring_from.as_deref().or(substring_for.as_ref().map(|_| &constant));
                let start = start.ok_or_else(|| self.error(sql, "`substring` takes 2 to 3 arguments, not 1"))?;
                (functions::named("substring"), [expr, start].into_iter().chain(substring_for.as_deref()).collect())
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (functions::named(name), std::iter::once(&**expr).chain(characters).collect())
            }
            Sql::Like { any: false, expr, pattern, escape_char, .. }
            | Sql::ILike { any: false, expr, pattern, escape_char, .. } => {
                let function = if matches!(sql, Sql::Like { .. }) { &syntax::LIKE } else { &syntax::ILIKE };
                (Some(function), [&**expr, pattern].into_iter().chain(escape_char.as_deref()).collect())
            }
            _ => (None, Vec::new()),
        };
        let function = function.filter(|function| function.counts.contains(&arguments.len()));
        let node = self.call(function.ok_or_else(|| self.unsupported(sql))?, &arguments)?;
        let negated = matches!(sql, Sql::Like { negated: true, .. } | Sql::ILike { negated: true, .. });
        Ok(if negated { not(node) } else { node })
    }
}

pub(super) fn plain_argument(argument: &FunctionArg) -> Option<&Sql> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)) = argument { Some(sql) } else { None }
}
