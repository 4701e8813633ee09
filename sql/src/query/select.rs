//! The list after `SELECT`: what `*` stands for, and which items make the key.

use rillway_plan::{Mistake, Span};
use rillway_schema::Type;

use super::names::Names;
use super::scope::{Places, Role, Scope, column};
use crate::catalog::is_reserved;
use crate::syntax::ast::{Expr, Item, Name, Op, Query};
use crate::typing::Checker;

pub struct Selected {
    pub name: String,
    pub expr: Expr,
}

/// `partition_by` is resolved. `shows_times` lets the items be `ROWTIME` and the like, as those of a query that writes nothing may be.
pub fn expand(
    query: &Query,
    scope: &Scope<'_>,
    partition_by: &[Expr],
    shows_times: bool,
) -> Result<Vec<Selected>, Mistake> {
    let (mut names, mut all) = (Names::new(scope), Vec::<Selected>::new());
    for item in &query.items {
        let first = all.len();
        match &item.it {
            Item::Single(expr, alias) => {
                let expr = scope.resolve(expr)?;
                all.push(Selected {
                    name: alias.as_ref().map_or_else(|| names.of(&expr, scope), |it| it.it.clone()),
                    expr,
                });
            }
            Item::All(source) => all.extend(star(source.as_ref(), scope, partition_by, shows_times, &item.span)?),
            Item::Fields(parent) => {
                let (parent, places) =
                    (scope.resolve(parent)?, Places::from_iter(scope.columns.iter().map(|it| Ok(it.typed.clone()))));
                let (_, Type::Struct(fields)) = Checker::new(&places, false).column(&parent)? else {
                    return Err(parent.mistake("`->*` takes the fields of a STRUCT"));
                };
                let of_field =
                    |name: &String| Expr::of(Op::Field(name.clone()), vec![parent.clone()], item.span.clone());
                all.extend(fields.into_iter().map(|field| Selected { expr: of_field(&field.name), name: field.name }));
            }
        }
        for (index, Selected { name, .. }) in all.iter().enumerate().skip(first) {
            if is_reserved(name) && !shows_times {
                return Err(item.mistake(format_args!(
                    "every row has `{name}`, so a column cannot be called that; give it another name with AS"
                )));
            } else if all[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(
                    item.mistake(format_args!("two columns are called `{name}`; give one another name with AS"))
                );
            }
        }
    }
    Ok(all)
}

fn star(
    source: Option<&Name>,
    scope: &Scope<'_>,
    partition_by: &[Expr],
    shows_times: bool,
    span: &Span,
) -> Result<Vec<Selected>, Mistake> {
    let only = source.map(|name| scope.source_named(name)).transpose()?;
    let is_shown = |index: &usize| match (&scope.columns[*index], scope.is_join()) {
        (it, _) if only.is_some() && it.source != only => false,
        (it, is_join) if it.role == Role::Pseudo => is_join && !partition_by.is_empty(),
        (it, is_join) if it.role == Role::WindowBound => it.source.is_some() && (is_join || shows_times),
        _ => true,
    };
    let mut shown = Vec::from_iter((0..scope.columns.len()).filter(is_shown));
    if partition_by.is_empty() {
        let rank = |role| [Role::Key, Role::WindowBound, Role::Value].iter().position(|it| *it == role);
        shown.sort_by_key(|index| (scope.columns[*index].source, rank(scope.columns[*index].role)));
    }
    let mut names = Names::new(scope);
    // A key such as ROWTIME cannot keep its name.
    let mut name_of =
        |key: &Expr| if let Op::Column(_) = key.it.op { names.next("KSQL_COL") } else { names.of(key, scope) };
    let computed = partition_by
        .iter()
        .filter(|key| if let Op::Column(index) = key.it.op { !shown.contains(&index) } else { key.it.op != Op::Null });
    let keys = Vec::from_iter(computed.map(|key| Selected { name: name_of(key), expr: key.clone() }));
    Ok(keys
        .into_iter()
        .chain(shown.into_iter().map(|index| Selected { name: scope.prefixed(index), expr: column(index, span) }))
        .collect())
}

/// Takes the item of each part of the key out of `items`. A part may be any of several expressions, of which the first counts.
pub fn take_keys(
    items: &mut Vec<Selected>,
    key: &[Vec<Expr>],
    scope: &Scope<'_>,
    query: &Query,
) -> Result<Vec<Selected>, Mistake> {
    let mut taken = Vec::new();
    for choices in key {
        let Some(index) = choices.iter().find_map(|choice| items.iter().position(|item| item.expr == *choice)) else {
            let shown = |choice: &Expr| match choice.it.op {
                Op::Column(index) if let Some(source) = scope.columns[index].source.filter(|_| scope.is_join()) => {
                    format!("`{}.{}`", scope.sources[source].0, scope.columns[index].name)
                }
                Op::Column(index) => format!("`{}`", scope.columns[index].name),
                _ => "this expression".into(),
            };
            let at = if let Op::Column(_) = choices[0].it.op { &query.items[0].span } else { &choices[0].span };
            let choices = Vec::from_iter(choices.iter().map(shown)).join(" or ");
            return Err(Mistake::at(
                at,
                format_args!("{choices} is the key of the result, or a part of it, so it must be selected"),
            ));
        };
        let item = items.remove(index);
        if let Some(again) = items.iter().find(|other| other.expr == item.expr) {
            return Err(again.expr.mistake("a key can be selected only once; AS_VALUE(...) copies it into the value"));
        }
        taken.push(item);
    }
    if items.is_empty() {
        return Err(
            query.items[0].mistake("only the key is selected, which leaves no value; AS_VALUE(...) copies it there")
        );
    }
    Ok(taken)
}
