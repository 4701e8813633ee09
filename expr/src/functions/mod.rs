//! The scalar functions. A function is one entry in the table of its file, and one in `docs/expressions.md`.

mod chars;
mod general;
mod json_path;
pub mod ksql;
mod list;
mod number;
mod object;
mod pattern;
mod re2;
mod regex;
pub mod syntax;
mod template;
mod text;
pub mod time;
mod time_format;

use std::borrow::Cow;
use std::ops::{Index, RangeInclusive};
use std::sync::Arc;

use rillway_record::{DataError, Value};

pub use self::regex::Regex;
use crate::error::expected;
use crate::limits::MAX_REGEX_BYTES;
use crate::{arithmetic, calendar, work};

pub const ANY_NUMBER: usize = usize::MAX;

type Outcome = Result<Value, DataError>;
type Body = fn(&Arguments<'_>) -> Outcome;

pub struct Function {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    /// How many arguments it takes.
    pub counts: RangeInclusive<usize>,
    pub setting: Setting,
    /// Whether any NULL argument makes the result NULL, without the body being run.
    strict: bool,
    cost: Cost,
    body: Body,
}

/// How a function's [work](crate::work) grows with its arguments. Making its result counts besides.
#[derive(Clone, Copy)]
enum Cost {
    /// It skims text, and takes from a list only what it needs.
    Skimming,
    /// This many units for each byte of its arguments.
    PerByte(usize),
}

/// An argument that compilation looks at.
pub enum Setting {
    None,
    /// The argument at this index is an interval.
    Interval(usize),
    /// The arguments from this index on are written `name := x`, and arrive as one object.
    Named(usize),
    /// It has two forms, and takes no count of arguments between theirs.
    FewestOrMost,
    /// The text at this index is checked early if it is constant.
    Checked(usize, fn(&str) -> Result<(), DataError>),
    /// The second argument is a pattern, and the one at this index, if given, holds its options.
    Pattern(usize, fn(&str, &str) -> Result<Regex, DataError>),
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        general::ALL,
        object::ALL,
        json_path::ALL,
        text::ALL,
        template::ALL,
        pattern::ALL,
        number::ALL,
        time::ALL,
        list::ALL,
    ]
    .into_iter()
    .flatten()
}

pub fn named(name: &str) -> Option<&'static Function> {
    all().chain(ksql::all()).find(|function| function.names.contains(&name))
}

const fn function(names: &'static [&'static str], counts: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, counts, setting: Setting::None, strict: true, cost: Cost::PerByte(3), body }
}

impl Function {
    const fn seeing_nulls(mut self) -> Self {
        self.strict = false;
        self
    }

    const fn skimming(mut self) -> Self {
        self.cost = Cost::Skimming;
        self
    }

    /// For a function that formats, parses or looks up each character.
    const fn costly(mut self) -> Self {
        self.cost = Cost::PerByte(20);
        self
    }

    const fn with(mut self, setting: Setting) -> Self {
        self.setting = setting;
        self
    }

    /// Checks a constant setting, and compiles a constant pattern. An error names the argument at fault.
    /// `arguments` has the value of each that is constant.
    pub fn prepare(&self, arguments: &[Option<&Value>]) -> Result<Option<Arc<Regex>>, (usize, DataError)> {
        let constant = |index: usize| match arguments.get(index) {
            Some(Some(Value::Text(text))) => Some(text.as_str()),
            Some(_) => None,
            None => Some(""),
        };
        match self.setting {
            Setting::Checked(index, check) if index < arguments.len() => {
                constant(index).map_or(Ok(()), check).map(|()| None).map_err(|error| (index, error))
            }
            Setting::Pattern(options, compile) => {
                let both = constant(1).zip(constant(options));
                both.map(|(pattern, options)| compile(pattern, options).map(Arc::new))
                    .transpose()
                    .map_err(|error| (1, error))
            }
            _ => Ok(None),
        }
    }

    pub fn call(&self, values: &[Cow<'_, Value>], regex: Option<&Arc<Regex>>) -> Outcome {
        if self.strict && values.iter().any(|value| value.is_null()) {
            return Ok(Value::Null);
        }
        let cost = |value: &Cow<'_, Value>| match (self.cost, &**value) {
            (Cost::Skimming, Value::Text(text)) => text.len() / 4,
            (Cost::Skimming, Value::List(_)) => 0,
            (Cost::Skimming, other) => other.footprint(),
            (Cost::PerByte(rate), other) => rate * other.footprint(),
        };
        let arguments = Arguments { values, regex, setting: &self.setting };
        let result = work::spend(values.iter().map(cost).sum()).and_then(|()| (self.body)(&arguments));
        result.inspect(|result| work::add(result.footprint())).map_err(|error| error.within(self.names[0]))
    }
}

/// The values that a function was called with. Compilation has checked their number.
struct Arguments<'a> {
    values: &'a [Cow<'a, Value>],
    regex: Option<&'a Arc<Regex>>,
    setting: &'a Setting,
}

impl Index<usize> for Arguments<'_> {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        &self.values[index]
    }
}

impl Arguments<'_> {
    fn len(&self) -> usize {
        self.values.len()
    }

    fn iter(&self) -> impl Iterator<Item = &Value> + Clone {
        self.values.iter().map(|value| &**value)
    }

    fn text(&self, index: usize) -> Result<&str, DataError> {
        if let Value::Text(text) = &self[index] { Ok(text) } else { Err(expected("text", &self[index])) }
    }

    fn text_or(&self, index: usize, default: &'static str) -> Result<&str, DataError> {
        if index < self.len() { self.text(index) } else { Ok(default) }
    }

    fn bytes(&self, index: usize) -> Result<&[u8], DataError> {
        match &self[index] {
            Value::Text(text) => Ok(text.as_bytes()),
            Value::Bytes(bytes) => Ok(bytes),
            other => Err(expected("text or bytes", other)),
        }
    }

    fn integer(&self, index: usize) -> Result<i64, DataError> {
        arithmetic::integer(&self[index])
    }

    fn integer_or(&self, index: usize, default: i64) -> Result<i64, DataError> {
        if index < self.len() { self.integer(index) } else { Ok(default) }
    }

    fn float(&self, index: usize) -> Result<f64, DataError> {
        arithmetic::float(&self[index])
    }

    fn nanos(&self, index: usize) -> Result<i128, DataError> {
        calendar::nanos(&self[index])
    }

    fn list(&self, index: usize) -> Result<&[Value], DataError> {
        list::items(&self[index])
    }

    fn regex(&self) -> Result<Cow<'_, Arc<Regex>>, DataError> {
        match (self.regex, self.setting) {
            (Some(regex), _) => Ok(Cow::Borrowed(regex)),
            (None, Setting::Pattern(options, compile)) => {
                // Parsing takes about this long for each byte, and so does a pattern that turns out too large.
                work::spend(500 * self.text(1)?.len())?;
                let regex = compile(self.text(1)?, self.text_or(*options, "")?);
                work::spend(20 * regex.as_ref().map_or(MAX_REGEX_BYTES, Regex::footprint))?;
                Ok(Cow::Owned(Arc::new(regex?)))
            }
            (None, _) => unreachable!("only functions that declare a pattern ask for it"),
        }
    }
}

/// A length or a position.
fn size(size: usize) -> Value {
    Value::Int(size as i64)
}
