//! Tests a part of `WHERE` before a join of streams, so that rows which cannot count are neither stored nor paired.

use super::scope::{Role, Scope, columns_of};
use crate::syntax::ast::{Expr, JoinKind, Kind, Op, Query};

/// The condition for each source's rows. The joined rows must still pass all of `filter`, since a store may hold rows
/// that an earlier version's has let in.
pub fn early(filter: Option<&Expr>, query: &Query, scope: &Scope<'_>) -> Vec<Option<Expr>> {
    // An outer join would show a row without its partner, where `WHERE` shows neither.
    let applies = scope.is_join()
        && query.joins.iter().all(|join| join.kind.it == JoinKind::Inner)
        && scope.sources.iter().all(|(_, relation)| relation.kind == Kind::Stream);
    let mut early = vec![Vec::new(); scope.sources.len()];
    let Some(whole) = filter.filter(|_| applies) else { return vec![None; early.len()] };
    for term in if whole.it.op == Op::And { &whole.it.args[..] } else { std::slice::from_ref(whole) } {
        if let Some(source) = only_source(term, scope).filter(|_| cannot_fail(term, scope)) {
            early[source].push(term.clone());
        }
    }
    let all_of = |mut terms: Vec<Expr>| match terms.len() {
        0 | 1 => terms.pop(),
        _ => Some(Expr::of(Op::And, terms, whole.span.clone())),
    };
    early.into_iter().map(all_of).collect()
}

fn only_source(term: &Expr, scope: &Scope<'_>) -> Option<usize> {
    let columns = Vec::from_iter(columns_of(term).into_iter().map(|index| &scope.columns[index]));
    let source = columns.first()?.source;
    source.filter(|_| columns.iter().all(|it| it.source == source && it.role == Role::Value))
}

/// A row that never finds a partner must cause no error.
fn cannot_fail(term: &Expr, scope: &Scope<'_>) -> bool {
    let type_of =
        |side: &Expr| if let Op::Column(at) = side.it.op { scope.columns[at].typed.of.as_ref() } else { None };
    let is_safe = match (&term.it.op, &term.it.args[..]) {
        // Columns of unlike types are converted first.
        (Op::Compare(_), [one, other]) => {
            term.it.args.iter().all(|side| side.it.args.is_empty())
                && type_of(one).zip(type_of(other)).is_none_or(|(one, other)| one == other)
        }
        (Op::Null | Op::Boolean(_) | Op::Number(_) | Op::Text(_) | Op::Column(_), _) => true,
        (op, _) => matches!(op, Op::Field(_) | Op::IsNull | Op::Not | Op::And | Op::Or),
    };
    is_safe && term.it.args.iter().all(|arg| cannot_fail(arg, scope))
}
