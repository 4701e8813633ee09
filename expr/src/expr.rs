use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use rillway_record::{DataError, Text, Value};
use serde::{Deserialize, Serialize};

use crate::FieldPath;
use crate::cast::Type;
use crate::error::excerpt;
use crate::lower::{FailingConstants, Lowering, Reads};
use crate::node::{Env, Node};
use crate::syntax::Source;
use crate::{CompileError, Declared, Scope, Variable, with_functions};

/// A compiled scalar expression. Clones share it.
///
/// It displays and compares as its text, with white space, comments and the case of keywords normalised.
/// It serializes as what it was compiled from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Expr(Arc<Compiled>);

struct Compiled {
    root: Node,
    reads: Reads,
    normalised: String,
    written: Written,
}

#[derive(Clone, Serialize, Deserialize)]
struct Written {
    text: String,
    allowed: Vec<Variable>,
    matched: Vec<String>,
    functions: Vec<Declared>,
}

impl Expr {
    pub fn compile(text: &str, allowed: &[Variable]) -> Result<Self, CompileError> {
        Self::compile_with(text, allowed, FailingConstants::Refuse)
    }

    pub fn compile_with(text: &str, allowed: &[Variable], failing: FailingConstants) -> Result<Self, CompileError> {
        Self::compile_matching(text, allowed, &[], failing)
    }

    /// For a place that also sees the [names](crate::RowPattern::names) of a row pattern. The scope's `acc` must be a
    /// list that has a list of values for each.
    pub fn compile_matching(
        text: &str,
        allowed: &[Variable],
        matched: &[String],
        failing: FailingConstants,
    ) -> Result<Self, CompileError> {
        let source = Source::parse(text)?;
        let mut reads = Reads::default();
        let root = Lowering::scalar(&source, (allowed, matched), &mut reads, failing)?;
        let functions = reads.functions.clone();
        let written = Written { text: text.into(), allowed: allowed.into(), matched: matched.into(), functions };
        Ok(Self(Arc::new(Compiled { root, reads, normalised: source.normalised, written })))
    }

    /// The result, if the expression is only a constant or a field that needs no reading.
    #[inline]
    pub fn ready<'a>(&'a self, scope: &Scope<'a>) -> Option<&'a Value> {
        self.0.root.ready(scope)
    }

    #[inline]
    pub fn eval(&self, scope: &Scope<'_>) -> Result<Value, DataError> {
        self.0.root.evaluate(Env::new(scope)).map(Cow::into_owned).map_err(|error| self.locate(error))
    }

    /// Evaluates a condition: NULL is false, and anything but a boolean is an error.
    #[inline]
    pub fn test(&self, scope: &Scope<'_>) -> Result<bool, DataError> {
        self.0.root.test(Env::new(scope)).map_err(|error| self.locate(error))
    }

    /// Every field name in any path, once: what JSON decoding should read ahead.
    pub fn field_names(&self) -> Vec<Text> {
        self.0.reads.fields.clone()
    }

    /// Each comes after the paths that it extends.
    pub fn paths(&self) -> &[FieldPath] {
        &self.0.reads.whole_paths
    }

    /// The only fields of `variable` that it reads; `None` if it may read all of it.
    pub fn fields_of(&self, variable: Variable) -> Option<Vec<Text>> {
        self.0.reads.fields_of(variable)
    }

    /// Whether it is this variable and nothing more.
    pub fn is(&self, variable: Variable) -> bool {
        matches!(self.0.root, Node::Variable(own) if own == variable)
    }

    /// Whether it is this field of the variable and nothing more.
    pub fn is_field(&self, variable: Variable, name: &str) -> bool {
        let is_of_it = |of: &Node| matches!(of, Node::Variable(own) if *own == variable);
        matches!(&self.0.root, Node::Field(of, own) if is_of_it(of) && own == name)
    }

    /// Whether its result holds a bound of the key's window, so that no two windows of one size give the same.
    pub fn holds_window(&self) -> bool {
        fn holds(node: &Node) -> bool {
            match node {
                Node::Variable(Variable::Window) | Node::WindowStart | Node::WindowEnd => true,
                Node::Object(_, fields) => fields.iter().any(holds),
                Node::Call { function, arguments, .. } => {
                    matches!(function.names.first(), Some(&("list_value" | "epoch_ms"))) && arguments.iter().any(holds)
                }
                _ => false,
            }
        }
        holds(&self.0.root)
    }

    /// The type of its result, as messages name it, if the text alone tells that. All numbers are of one type.
    pub fn evident_type(&self) -> Option<&'static str> {
        const NUMBER: &str = "a number";
        fn of(node: &Node) -> Option<&'static str> {
            Some(match node {
                Node::Constant(value) => match value.plain() {
                    Value::Int(_) | Value::Float(_) | Value::BigInt(_) | Value::Decimal(_) => NUMBER,
                    other => other.type_name(),
                },
                Node::Cast { to, .. } => match to {
                    Type::Integer { .. } | Type::Double | Type::Decimal { .. } => NUMBER,
                    Type::Boolean => "a boolean",
                    Type::Text => "text",
                    Type::Bytes => "bytes",
                    Type::Date => "a date",
                    Type::Timestamp => "a timestamp",
                },
                Node::Compare(..)
                | Node::NotDistinct(_)
                | Node::Between(_)
                | Node::In(..)
                | Node::IsNull(_)
                | Node::Not(_)
                | Node::And(_)
                | Node::Or(_) => "a boolean",
                Node::Object(..) => "an object",
                Node::Arithmetic(_, operands) if operands.iter().all(|it| of(it) == Some(NUMBER)) => NUMBER,
                Node::Coalesce(operands) => of(operands.first()?)?,
                Node::Try(inner)
                | Node::Recover(inner)
                | Node::Required(inner)
                | Node::Optional(inner)
                | Node::Bounded(inner) => of(inner)?,
                _ => return None,
            })
        }
        of(&self.0.root)
    }

    /// Whether it was compiled for a place that has this variable.
    pub fn allows(&self, variable: Variable) -> bool {
        self.0.written.allowed.contains(&variable)
    }

    /// Whether it says what to do if `variable` itself is NULL, by `IS NULL`, `IS DISTINCT FROM` or `coalesce`.
    pub fn tests_for_null(&self, variable: Variable) -> bool {
        self.0.reads.null_tests.contains(&variable)
    }

    pub fn uses(&self, variable: Variable) -> bool {
        self.0.reads.variables.contains(&variable)
    }

    /// Whether it reads the list of the row pattern's name with this index.
    pub fn uses_matched(&self, name: usize) -> bool {
        self.0.reads.matched.contains(&name)
    }

    /// The topology's own functions that it calls.
    pub fn functions(&self) -> &[Declared] {
        &self.0.reads.functions
    }

    #[cold]
    fn locate(&self, error: DataError) -> DataError {
        error.within(format_args!("in `{}`", excerpt(&self.0.normalised)))
    }
}

impl From<Expr> for Written {
    fn from(expr: Expr) -> Self {
        expr.0.written.clone()
    }
}

impl TryFrom<Written> for Expr {
    type Error = CompileError;

    fn try_from(Written { text, allowed, matched, functions }: Written) -> Result<Self, CompileError> {
        with_functions(functions, || Self::compile_matching(&text, &allowed, &matched, FailingConstants::Defer))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.0.normalised == other.0.normalised && self.functions() == other.functions()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.normalised)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({self})")
    }
}
