//! Turns typed closures into the functions that operators call.

use std::panic::Location;

use rillway_engine::Func;
use rillway_expr::Scope;
use rillway_plan::Formula;
use rillway_record::typed::fields_of;
use rillway_record::{DataError, Value};
use rillway_topology::builder::Builder;

use super::data::{self, Data, Key};
use super::error::Fallible;

/// Its errors name the user's line. Its text does not: that becomes part of stores' meanings, which
/// must outlive edits.
#[track_caller]
pub(super) fn func<T: 'static>(body: impl Fn(&Scope<'_>) -> Result<T, DataError> + Send + Sync + 'static) -> Func<T> {
    let site = Location::caller();
    Func::new(move |scope| body(scope).map_err(|cause| cause.within(site)))
}

/// Hands a closure to the builder, and gives what stands for it in the plan.
pub(super) fn formula<T: 'static>(builder: &mut Builder, func: Func<T>) -> Formula {
    Formula::Closure(builder.closure(func))
}

#[track_caller]
pub(super) fn of_pair<K: Key, V: Data, T: 'static>(
    body: impl Fn(K, V) -> Result<T, DataError> + Send + Sync + 'static,
) -> Func<T> {
    func(move |scope| body(data::read_key(scope.key)?, data::read_value(scope.value)?)).reading(fields_of::<V>())
}

pub(super) fn write_pair<K: Data, V: Data>((key, value): (K, V)) -> Result<(Value, Value), DataError> {
    Ok((data::write(&key)?, data::write(&value)?))
}

/// Keeps an error's causes, which its own text often leaves out.
pub(super) fn users<T>(outcome: Fallible<T>) -> Result<T, DataError> {
    const MAX_CAUSES: usize = 10;
    outcome.map_err(|error| {
        let causes = std::iter::successors(error.source(), |cause| cause.source()).take(MAX_CAUSES);
        DataError::new(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    })
}

/// How a joiner is given one of its sides.
pub(super) type Side<T> = fn(&str, &Value) -> Result<T, DataError>;

#[track_caller]
pub(super) fn joiner<K: Key, L: 'static, R: 'static, J: Data>(
    left: Side<L>,
    right: Side<R>,
    join: impl Fn(&K, L, R) -> J + Send + Sync + 'static,
) -> Func<Value> {
    func(move |scope| {
        let (left, right) = (left("the left value", scope.left)?, right("the right value", scope.right)?);
        data::write(&join(&data::read_key(scope.key)?, left, right))
    })
}

#[track_caller]
pub(super) fn foreign_key<K: Key, V: Data, K2: Data, F: Into<Option<K2>>>(
    pick: impl Fn(&K, &V) -> F + Send + Sync + 'static,
) -> Func<Value> {
    of_pair(move |key, value| pick(&key, &value).into().as_ref().map_or(Ok(Value::Null), data::write::<K2>))
}

#[track_caller]
pub(super) fn initializer<A: Data>(init: impl Fn() -> A + Send + Sync + 'static) -> Func<Value> {
    func(move |_| data::write(&init()))
}

#[track_caller]
pub(super) fn aggregator<K: Key, V: Data, A: Data>(add: impl Fn(&K, V, A) -> A + Send + Sync + 'static) -> Func<Value> {
    func(move |scope| {
        let (key, value) = (data::read_key(scope.key)?, data::read_value(scope.value)?);
        data::write(&add(&key, value, data::read("the aggregate", scope.acc)?))
    })
    .reading(fields_of::<V>())
}

#[track_caller]
pub(super) fn reducer<V: Data>(add: impl Fn(V, V) -> V + Send + Sync + 'static) -> Func<Value> {
    func(move |scope| data::write(&add(data::read("the aggregate", scope.acc)?, data::read_value(scope.value)?)))
}

#[track_caller]
pub(super) fn merger<K: Key, A: Data>(merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static) -> Func<Value> {
    func(move |scope| {
        let (earlier, later) = (data::read("the aggregate", scope.left)?, data::read("the aggregate", scope.right)?);
        data::write(&merge(&data::read_key(scope.key)?, earlier, later))
    })
}
