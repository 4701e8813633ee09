//! The compiled tree and its evaluation. Paths and comparisons borrow from the record.

use std::borrow::Cow::{self, Borrowed, Owned};
use std::sync::Arc;

use rillway_record::{DataError, Header, Object, SharedNames, Text, Value};
use smallvec::SmallVec;

use crate::arithmetic::Operator;
use crate::cast::Type;
use crate::compare::Comparison;
use crate::error::expected;
use crate::field::field;
use crate::functions::{Function, Regex};
use crate::limits::{Collected, check_nesting};
use crate::{Scope, Variable, calls, recovery, work};

pub enum Node {
    Constant(Value),
    Variable(Variable),
    WindowStart,
    WindowEnd,
    Header(Text),
    /// The result of an aggregate, by its place among those of the step.
    Aggregate(usize),
    /// The values that a name of a row pattern has matched. `acc` has a list of them for each name.
    Matched(usize),
    /// The parameter of an enclosing lambda, by how many lambdas lie between.
    Element(usize),
    Field(Box<Node>, Text),
    Compare(Comparison, Box<[Node; 2]>),
    NotDistinct(Box<[Node; 2]>),
    Between(Box<[Node; 3]>),
    In(Box<Node>, Vec<Node>),
    IsNull(Box<Node>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Arithmetic(Operator, Box<[Node; 2]>),
    Case {
        operand: Option<Box<Node>>,
        branches: Vec<[Node; 2]>,
        otherwise: Box<Node>,
    },
    Coalesce(Vec<Node>),
    Cast {
        operand: Box<Node>,
        to: Type,
        or_null: bool,
    },
    Try(Box<Node>),
    Object(SharedNames, Vec<Node>),
    /// `regex` is the function's pattern, if that is constant.
    Call {
        function: &'static Function,
        arguments: Vec<Node>,
        regex: Option<Arc<Regex>>,
    },
    /// A list and a lambda's body.
    Transform(Box<[Node; 2]>),
    Filter(Box<[Node; 2]>),
    /// A list, the body of a lambda of the result so far and an element, and the first result.
    Reduce(Box<[Node; 3]>),
    /// As `Try`, but the error is [counted](crate::take_recovered).
    Recover(Box<Node>),
    /// If its operand is NULL, so is the nearest `Optional` around it, whatever lies between them.
    Required(Box<Node>),
    Optional(Box<Node>),
    /// All headers in their order, each as a struct of `KEY` and `VALUE`.
    HeaderList,
    /// A [call](crate::calls) of the topology's own function with this name.
    Declared(Text, Vec<Node>),
}

/// NULL in place of the error of a record. A call that has yet to be answered is no such error.
fn or_null<'a>(outcome: Evaluated<'a>, pass_over: impl FnOnce(DataError)) -> Evaluated<'a> {
    outcome.or_else(|error| {
        if error.is_unavailable() {
            return Err(error);
        }
        pass_over(error);
        Ok(Owned(Value::Null))
    })
}

/// The error that carries a NULL from a [`Node::Required`] to its [`Node::Optional`].
fn absent() -> DataError {
    DataError::new("a value that is required is NULL")
}

#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub scope: &'a Scope<'a>,
    aggregates: &'a [Value],
    element: &'a Value,
    /// What the innermost lambda was called in.
    outer: Option<&'a Env<'a>>,
}

impl<'a> Env<'a> {
    #[inline]
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self { scope, aggregates: &[], element: &Value::Null, outer: None }
    }

    pub fn with_aggregates(self, aggregates: &'a [Value]) -> Self {
        Self { aggregates, ..self }
    }
}

type Evaluated<'a> = Result<Cow<'a, Value>, DataError>;

/// SQL's three truth values: `None` is NULL.
type Truth = Result<Option<bool>, DataError>;

impl Node {
    pub const NULL: Self = Self::Constant(Value::Null);

    pub fn constant(&self) -> Option<&Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    /// Evaluates a whole expression, within its budget of work.
    #[inline]
    pub fn evaluate<'a>(&'a self, env: Env<'a>) -> Evaluated<'a> {
        work::with_one_budget(|| self.eval(env))
    }

    /// The value of a constant, or of a field that was read ahead. Most leaves are such, and cannot fail.
    #[inline(always)]
    pub fn ready<'a>(&'a self, scope: &Scope<'a>) -> Option<&'a Value> {
        let found = match self {
            Self::Constant(value) => value,
            Self::Field(parent, name) => match **parent {
                Self::Variable(variable) if let Some(Value::Object(object)) = held(variable, scope) => {
                    object.decoded(name)?
                }
                _ => return None,
            },
            _ => return None,
        };
        work::add(10);
        Some(found)
    }

    #[inline(always)]
    fn eval<'a>(&'a self, env: Env<'a>) -> Evaluated<'a> {
        match self.ready(env.scope) {
            Some(value) => Ok(Borrowed(value)),
            None => self.compute(env),
        }
    }

    fn compute<'a>(&'a self, env: Env<'a>) -> Evaluated<'a> {
        work::add(10);
        match self {
            Self::Constant(value) => Ok(Borrowed(value)),
            Self::Variable(variable) => Ok(read(*variable, env.scope)),
            Self::WindowStart => Ok(Owned(env.scope.key.window().map(|window| window.start).into())),
            Self::WindowEnd => Ok(Owned(env.scope.key.window().map(|window| window.end).into())),
            Self::Header(name) => Ok(Owned(header(env.scope.headers.get(name)))),
            Self::Aggregate(index) => Ok(Borrowed(&env.aggregates[*index])),
            Self::Matched(index) => match env.scope.acc {
                Value::List(lists) if let Some(list) = lists.get(*index) => Ok(Borrowed(list)),
                _ => Ok(Owned(Value::Null)),
            },
            Self::Element(levels) => {
                Ok(Borrowed((0..*levels).fold(env, |env, _| *env.outer.expect("lowering counted the lambdas")).element))
            }
            Self::Field(parent, name) => match parent.eval(env)? {
                Borrowed(parent) => field(parent, name),
                Owned(parent) => field(&parent, name).map(|found| Owned(found.into_owned())),
            },
            Self::Compare(..)
            | Self::NotDistinct(_)
            | Self::Between(_)
            | Self::In(..)
            | Self::IsNull(_)
            | Self::Not(_)
            | Self::And(_)
            | Self::Or(_) => self.truth(env).map(|truth| Owned(truth.into())),
            Self::Arithmetic(operator, operands) => {
                with_pair(operands, env, |left, right| operator.apply(left, right)).map(Owned)
            }
            Self::Case { operand, branches, otherwise } => {
                choose(operand.as_deref(), branches, env)?.unwrap_or(otherwise).eval(env)
            }
            Self::Coalesce(choices) => choices
                .iter()
                .map(|choice| choice.eval(env))
                .find(|result| !result.as_ref().is_ok_and(|value| value.is_null()))
                .unwrap_or(Ok(Owned(Value::Null))),
            Self::Cast { operand, to, or_null } => {
                let operand = operand.eval(env)?;
                work::spend(3 * operand.footprint())?;
                match to.cast(&operand) {
                    Err(_) if *or_null => Ok(Owned(Value::Null)),
                    result => result.map(Owned),
                }
            }
            Self::Try(operand) => or_null(operand.eval(env), drop),
            Self::Object(names, fields) => object(names, fields, env).map(Owned),
            Self::Call { function, arguments, regex } => call(function, arguments, regex.as_ref(), env).map(Owned),
            Self::Transform(operands) => {
                each(operands, env, |body, env| body.eval(env).map(|item| Some(item.into_owned()))).map(Owned)
            }
            Self::Filter(operands) => {
                each(operands, env, |body, env| Ok(body.holds(env)?.then(|| env.element.clone()))).map(Owned)
            }
            Self::Reduce(operands) => reduce(operands, env).map(Owned),
            Self::Recover(operand) => or_null(operand.eval(env), recovery::note),
            Self::Required(operand) => Some(operand.eval(env)?).filter(|it| !it.is_null()).ok_or_else(absent),
            Self::Optional(operand) => {
                operand.eval(env).or_else(|error| if error == absent() { Ok(Owned(Value::Null)) } else { Err(error) })
            }
            Self::HeaderList => Ok(Owned(header_list(env.scope))),
            Self::Declared(name, arguments) => calls::call(name, &eval_all(arguments, env)?).map(Owned),
        }
    }

    /// Evaluates a whole condition, within its budget of work.
    #[inline]
    pub fn test(&self, env: Env<'_>) -> Result<bool, DataError> {
        work::with_one_budget(|| self.holds(env))
    }

    #[inline]
    fn holds(&self, env: Env<'_>) -> Result<bool, DataError> {
        Ok(self.truth(env)? == Some(true))
    }

    fn truth(&self, env: Env<'_>) -> Truth {
        match self {
            Self::Compare(comparison, operands) => with_pair(operands, env, |left, right| comparison.test(left, right)),
            Self::NotDistinct(operands) => with_pair(operands, env, |left, right| {
                Ok(Comparison::Equal.test(left, right)?.or(Some(left.is_null() == right.is_null())))
            }),
            Self::Between(operands) => {
                let [operand, low, high] = &**operands;
                let operand = operand.eval(env)?;
                let bounds = [(Comparison::AtLeast, low), (Comparison::AtMost, high)];
                until(
                    false,
                    bounds.into_iter().map(|(comparison, bound)| comparison.test(&operand, &*bound.eval(env)?)),
                )
            }
            Self::In(operand, choices) => {
                let operand = operand.eval(env)?;
                until(true, choices.iter().map(|choice| Comparison::Equal.test(&operand, &*choice.eval(env)?)))
            }
            Self::IsNull(operand) => Ok(Some(operand.eval(env)?.is_null())),
            Self::Not(operand) => Ok(operand.truth(env)?.map(|truth| !truth)),
            Self::And(terms) => until(false, terms.iter().map(|term| term.truth(env))),
            Self::Or(terms) => until(true, terms.iter().map(|term| term.truth(env))),
            other => match &*other.eval(env)? {
                Value::Null => Ok(None),
                Value::Bool(truth) => Ok(Some(*truth)),
                other => Err(expected("a boolean", other)),
            },
        }
    }
}

#[inline]
fn with_pair<T>(
    [left, right]: &[Node; 2],
    env: Env<'_>,
    apply: impl FnOnce(&Value, &Value) -> Result<T, DataError>,
) -> Result<T, DataError> {
    let result = match (left.ready(env.scope), right.ready(env.scope)) {
        (Some(left), Some(right)) => apply(left, right)?,
        _ => apply(&*left.eval(env)?, &*right.eval(env)?)?,
    };
    work::spend(10).map(|()| result)
}

/// AND when `decisive` is false, OR when it is true. Later terms are not evaluated.
#[inline]
fn until(decisive: bool, terms: impl Iterator<Item = Truth>) -> Truth {
    let mut result = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}

/// A variable that the scope holds just as expressions see it.
#[inline(always)]
fn held<'a>(variable: Variable, scope: &Scope<'a>) -> Option<&'a Value> {
    match variable {
        Variable::Value => Some(scope.value),
        Variable::Left => Some(scope.left),
        Variable::Right => Some(scope.right),
        _ => None,
    }
}

#[inline]
fn read<'a>(variable: Variable, scope: &Scope<'a>) -> Cow<'a, Value> {
    Owned(match variable {
        // Only numbers keep their text in an expression.
        Variable::Key => {
            let key = scope.key.unwindowed();
            return Borrowed(if key.is_number() { key } else { key.plain() });
        }
        Variable::Value => return Borrowed(scope.value),
        Variable::Acc => return Borrowed(scope.acc),
        Variable::Left => return Borrowed(scope.left),
        Variable::Right => return Borrowed(scope.right),
        Variable::Item => return Borrowed(scope.item),
        Variable::Timestamp => scope.timestamp.into(),
        Variable::Topic => scope.origin.map(|origin| origin.topic).into(),
        Variable::Partition => scope.origin.map(|origin| i64::from(origin.partition.0)).into(),
        Variable::Offset => scope.origin.map(|origin| origin.offset.0).into(),
        Variable::Headers => all_headers(scope),
        Variable::Window => {
            let bounds = scope.key.window().map(|window| [("start", window.start.into()), ("end", window.end.into())]);
            bounds.map(Object::from_iter).into()
        }
    })
}

fn all_headers(scope: &Scope<'_>) -> Value {
    work::add(8 * scope.headers.size());
    // Of a repeated name the last counts.
    let last: std::collections::BTreeMap<_, _> =
        scope.headers.iter().map(|header| (header.name.as_str(), header.value.as_deref())).collect();
    last.into_iter().map(|(name, bytes)| (name, header(bytes))).collect::<Object>().into()
}

fn header_list(scope: &Scope<'_>) -> Value {
    work::add(8 * scope.headers.size());
    let entry = |header: &Header| {
        let value = header.value.as_deref().map_or(Value::Null, |bytes| Value::Bytes(bytes.into()));
        Object::from_iter([("KEY", header.name.clone().into()), ("VALUE", value)]).into()
    };
    Value::List(scope.headers.iter().map(entry).collect())
}

fn header(bytes: Option<&[u8]>) -> Value {
    work::add(bytes.map_or(0, <[u8]>::len));
    bytes.map_or(Value::Null, |bytes| str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.into()), Value::from))
}

fn choose<'a>(operand: Option<&Node>, branches: &'a [[Node; 2]], env: Env<'_>) -> Result<Option<&'a Node>, DataError> {
    let operand = operand.map(|operand| operand.eval(env)).transpose()?;
    for [when, then] in branches {
        let matches = match &operand {
            Some(operand) => Comparison::Equal.test(operand, &*when.eval(env)?)? == Some(true),
            None => when.holds(env)?,
        };
        if matches {
            return Ok(Some(then));
        }
    }
    Ok(None)
}

fn eval_all<'a>(nodes: &'a [Node], env: Env<'a>) -> Result<SmallVec<[Cow<'a, Value>; 4]>, DataError> {
    let mut values = SmallVec::with_capacity(nodes.len());
    let mut collected = Collected::default();
    for node in nodes {
        let value = node.eval(env)?;
        if let Owned(value) = &value {
            collected.count(value)?;
        }
        values.push(value);
    }
    Ok(values)
}

fn object(names: &SharedNames, fields: &[Node], env: Env<'_>) -> Result<Value, DataError> {
    let copy = |field: Cow<'_, Value>| {
        work::add(if let Value::Text(text) = &*field { text.len() / 4 } else { 0 });
        field.into_owned()
    };
    Ok(Object::new(names.local(), eval_all(fields, env)?.into_iter().map(copy)).into())
}

fn call(function: &Function, arguments: &[Node], regex: Option<&Arc<Regex>>, env: Env<'_>) -> Result<Value, DataError> {
    function.call(&eval_all(arguments, env)?, regex)
}

fn each(
    [list, body]: &[Node; 2],
    env: Env<'_>,
    apply: impl Fn(&Node, Env<'_>) -> Result<Option<Value>, DataError>,
) -> Result<Value, DataError> {
    let list = list.eval(env)?;
    let items = match &*list {
        Value::Null => return Ok(Value::Null),
        Value::List(items) => items,
        other => return Err(expected("a list", other)),
    };
    let mut results = Vec::new();
    let (mut collected, mut unanswered) = (Collected::default(), None);
    for element in items.iter() {
        work::spend(10)?;
        match apply(body, Env { element, outer: Some(&env), ..env }) {
            Ok(Some(result)) => {
                collected.count(&result)?;
                results.push(result);
            }
            Ok(None) => {}
            // The calls for the other elements are then made together with this one.
            Err(error) if error.is_unavailable() => unanswered = Some(error),
            Err(error) => return Err(unanswered.unwrap_or(error)),
        }
    }
    unanswered.map_or(Ok(results.into()), Err)
}

fn reduce([list, body, first]: &[Node; 3], env: Env<'_>) -> Result<Value, DataError> {
    let list = list.eval(env)?;
    let items = match &*list {
        Value::Null => return Ok(Value::Null),
        Value::List(items) => items,
        other => return Err(expected("a list", other)),
    };
    let mut result = first.eval(env)?.into_owned();
    for element in items.iter() {
        let so_far = Env { element: &result, outer: Some(&env), ..env };
        let next = body.eval(Env { element, outer: Some(&so_far), ..env })?.into_owned();
        // Each turn can wrap the result once more, and no later step could walk a value that is too deep.
        check_nesting(&next)?;
        work::spend(10).and_then(|()| Collected::default().count(&next))?;
        result = next;
    }
    Ok(result)
}
