//! `INSERT INTO ... VALUES`.

use rillway_expr::Scope;
use rillway_plan::{Formula, Mistake};
use rillway_record::{Object, Record, Value, did_you_mean, time};
use rillway_schema::Type;

use crate::catalog::Relation;
use crate::flow::formula;
use crate::script::check_writable;
use crate::syntax::ast::{Expr, Kind, Name};
use crate::typing::Checker;

pub(super) fn constant(expr: &Expr, of: &Type) -> Result<Value, Mistake> {
    let typed = Checker::new(&[], false).assigned(expr, of)?;
    let Formula::Sql(compiled) = formula(&typed.text).map_err(|it| it.or_at(Some(&expr.span)))? else {
        unreachable!("it is SQL")
    };
    compiled.eval(&Scope::empty()).map_err(|error| expr.mistake(error))
}

/// Without `names`, the values are those of all columns in turn. A column that is left out is NULL.
pub(super) fn record(relation: &Relation, target: &Name, names: &[Name], values: &[Expr]) -> Result<Record, Mistake> {
    check_writable(relation, target)?;
    let all = Vec::from_iter(relation.columns().map(|column| Name::new(column.name.clone(), target.span.clone())));
    let names = if names.is_empty() { &all } else { names };
    if relation.is_derived && relation.kind == Kind::Table {
        return Err(target.mistake("its query fills it, so nothing can be inserted"));
    } else if relation.window.is_some() {
        return Err(target.mistake("its keys have windows, which VALUES cannot give"));
    } else if names.len() != values.len() {
        return Err(target.mistake(format_args!("expected {} values, found {}", names.len(), values.len())));
    }
    for (index, name) in names.iter().enumerate() {
        if names[..index].contains(name) {
            return Err(name.mistake("this column is given twice"));
        } else if !all.contains(name) && name.it != "ROWTIME" {
            let hint = did_you_mean(&name.it, all.iter().map(|known| known.it.as_str()));
            return Err(name.mistake(format_args!("there is no column `{}`{hint}", name.it)));
        }
    }
    let given = |name: &str, of: &Type| {
        names.iter().position(|it| it.it == name).map_or(Ok(Value::Null), |at| constant(&values[at], of))
    };
    let mut key =
        relation.key.columns.iter().map(|column| given(&column.name, &column.of)).collect::<Result<Vec<_>, _>>()?;
    if relation.kind == Kind::Table && key.iter().any(Value::is_null) {
        return Err(target.mistake("a row of a table needs its PRIMARY KEY"));
    }
    let key = if key.len() > 1 && !key.iter().all(Value::is_null) { key.into() } else { key.pop().unwrap_or_default() };
    let fields =
        relation.value.columns.iter().map(|column| Ok((column.name.as_str(), given(&column.name, &column.of)?)));
    let fields = fields.collect::<Result<Vec<_>, Mistake>>()?;
    let value =
        if relation.value.is_bare && fields[0].1.is_null() { Value::Null } else { Object::from_iter(fields).into() };
    let timestamp = match given("ROWTIME", &Type::BigInt)? {
        Value::Int(..0) => return Err(target.mistake("ROWTIME cannot be before 1970")),
        Value::Int(millis) => millis,
        _ => time::now(),
    };
    Ok(Record { key, value, timestamp, ..Record::default() })
}
