//! `CREATE FUNCTION`. A function holds for the whole script, wherever it stands.

use std::sync::Arc;

use rillway_plan::{Body, Function, Mistake};
use rillway_record::did_you_mean;
use rillway_record::time::parse_duration;

use crate::registry::ReadFile;
use crate::syntax::ast::{CreateFunction, Expr, Op, Spanned, Statement};
use crate::typing::function_names;

const PROPERTIES: [&str; 5] = ["PYTHON", "BATCH", "HTTP", "TIMEOUT", "CACHE"];

/// Reads the script's functions, and makes each call of one an [`Op::Declared`].
pub fn declare(statements: &mut [Spanned<Statement>], read: ReadFile<'_>) -> Result<Vec<Function>, Mistake> {
    let mut functions = Vec::new();
    for statement in &*statements {
        let Statement::Function(create) = &statement.it else { continue };
        let function = function_of(create, read).map_err(|mistake| mistake.or_at(Some(&statement.span)))?;
        function.check(&functions).map_err(|mistake| mistake.or_at(Some(&create.name.span)))?;
        functions.push(function);
    }
    let shared = Vec::from_iter(functions.iter().cloned().map(Arc::new));
    let queries = statements.iter_mut().filter_map(|statement| statement.it.query_mut());
    queries.flat_map(|query| query.expressions_mut()).for_each(|expr| resolve(expr, &shared));
    Ok(functions)
}

fn resolve(expr: &mut Expr, functions: &[Arc<Function>]) {
    if let Op::Call(name) = &expr.it.op
        && let Some(function) = functions.iter().find(|function| function.name.eq_ignore_ascii_case(name))
    {
        expr.it.op = Op::Declared(function.clone());
    }
    expr.it.args.iter_mut().for_each(|argument| resolve(argument, functions));
}

fn function_of(create: &CreateFunction, read: ReadFile<'_>) -> Result<Function, Mistake> {
    let CreateFunction { name, parameters, result, properties } = create;
    if function_names().any(|known| known.eq_ignore_ascii_case(&name.it)) {
        return Err(name.mistake(format_args!("{} is a built-in function; choose another name", name.it)));
    }
    for (index, (property, _)) in properties.iter().enumerate() {
        if !PROPERTIES.contains(&&*property.it) {
            let hint = did_you_mean(&property.it, PROPERTIES);
            return Err(property.mistake(format_args!("a function has no property {}{hint}", property.it)));
        } else if properties[..index].iter().any(|(earlier, _)| earlier == property) {
            return Err(property.mistake(format_args!("{} is given twice", property.it)));
        }
    }
    let get = |wanted: &str| properties.iter().find(|(name, _)| name.it == wanted).map(|(_, value)| value);
    let duration = |name| get(name).map(|value| parse_duration(&value.it).map_err(|it| value.mistake(it))).transpose();
    let body = match (get("PYTHON"), get("HTTP"), get("BATCH")) {
        (Some(path), None, batch) => {
            let batch = batch.map(|it| it.it.to_lowercase().parse().map_err(|_| it.mistake("expected TRUE or FALSE")));
            let (batch, text) = (batch.transpose()? == Some(true), read(&path.it).map_err(|it| path.mistake(it))?);
            Body::python(&name.it, &path.it, &text, batch).map_err(|mistake| mistake.or_at(Some(&path.span)))?
        }
        (None, Some(address), None) => Body::http(&address.it).map_err(|it| it.or_at(Some(&address.span)))?,
        (None, Some(_), Some(batch)) => return Err(batch.mistake("BATCH is for Python; a service always gets batches")),
        _ => return Err(Mistake::new("a function needs either WITH (python = 'FILE') or WITH (http = 'ADDRESS')")),
    };
    let signature = Some((parameters.clone(), result.clone()));
    Ok(Function { signature, ..Function::new(&name.it.to_lowercase(), body, duration("TIMEOUT")?, duration("CACHE")?) })
}
