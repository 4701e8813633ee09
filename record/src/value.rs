use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Calendar, Decimal, Object, Verbatim, json, key, time};

/// Text that needs no allocation up to 24 bytes.
pub type Text = compact_str::CompactString;

/// A key or a value, whatever format it arrived in. Clones share their contents.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The digits of an integer beyond 64 bits. Rounding it would merge distinct ids.
    BigInt(Arc<str>),
    Decimal(Decimal),
    Text(Text),
    Bytes(Arc<[u8]>),
    /// Milliseconds since the epoch, in UTC.
    Timestamp(i64),
    /// The same, and from 1 to 999,999 nanoseconds more.
    FineTimestamp(i64, u32),
    /// Days since the epoch.
    Date(i32),
    List(Arc<[Value]>),
    Object(Object),
    /// Only ever a record's key, after a windowed aggregation.
    Windowed(Arc<Windowed>),
    /// Whatever looks at a number's type, or at a record's key, must look through it with [`Value::plain`].
    Verbatim(Arc<Verbatim>),
}

/// A key and the window that it was aggregated in.
#[derive(Debug, Clone, PartialEq)]
pub struct Windowed {
    pub key: Value,
    pub window: Window,
    pub kind: WindowKind,
}

/// Bounds in epoch milliseconds.
// `rillway` exports it, so whatever it gains is public.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The first instant that is in the window.
    pub start: i64,
    /// Exclusive for tumbling and hopping windows, and inclusive for the others.
    pub end: i64,
}

/// Which of Java's windowed serdes a key is written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowKind {
    /// Only the start is written, so a reader needs the size.
    Time {
        size: i64,
    },
    Session,
    /// Written as `Time` is. The calendar gives the end.
    Calendar(Calendar),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_number(&self) -> bool {
        matches!(self.plain(), Self::Int(_) | Self::Float(_) | Self::BigInt(_) | Self::Decimal(_))
    }

    /// The value without the JSON text that it may have kept.
    #[inline]
    pub fn plain(&self) -> &Value {
        match self {
            Self::Verbatim(verbatim) => verbatim.value(),
            other => other,
        }
    }

    /// The nearest float to a number, unless it is too large for one.
    #[inline]
    pub fn to_float(&self) -> Option<f64> {
        let parse = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        match self {
            Self::Int(integer) => Some(*integer as f64),
            Self::Float(number) => Some(*number),
            Self::Decimal(decimal) => Some(decimal.to_float()),
            Self::BigInt(digits) => parse(digits),
            Self::Verbatim(verbatim) => parse(verbatim.text()),
            _ => None,
        }
    }

    /// From nanoseconds since the epoch, if their milliseconds fit 64 bits.
    #[inline]
    pub fn of_nanos(nanos: i128) -> Option<Self> {
        let millis = nanos.div_euclid(1_000_000).try_into().ok()?;
        Some(match nanos.rem_euclid(1_000_000) {
            0 => Self::Timestamp(millis),
            finer => Self::FineTimestamp(millis, finer as u32),
        })
    }

    pub fn windowed(key: Value, window: Window, kind: WindowKind) -> Self {
        Self::Windowed(Arc::new(Windowed { key, window, kind }))
    }

    /// The key without its window, if it has one.
    pub fn unwindowed(&self) -> &Value {
        match self {
            Self::Windowed(windowed) => &windowed.key,
            other => other,
        }
    }

    pub fn window(&self) -> Option<Window> {
        match self {
            Self::Windowed(windowed) => Some(windowed.window),
            _ => None,
        }
    }

    /// The type as error messages name it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "NULL",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a fractional number",
            Self::BigInt(_) => "an integer beyond 64 bits",
            Self::Decimal(_) => "a decimal",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) | Self::FineTimestamp(..) => "a timestamp",
            Self::Date(_) => "a date",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
            Self::Windowed(_) => "a windowed key",
            Self::Verbatim(verbatim) => verbatim.value().type_name(),
        }
    }

    /// The type and the start of the contents, for error messages.
    pub fn describe(&self) -> String {
        const SHOWN_CHARS: usize = 60;
        let shown = format!("{self:?}");
        match shown.char_indices().nth(SHOWN_CHARS) {
            _ if self.is_null() => "NULL".into(),
            Some((cut, _)) => format!("{} ({}...)", self.type_name(), &shown[..cut]),
            None => format!("{} ({shown})", self.type_name()),
        }
    }

    /// Roughly the memory that this value keeps alive, for budgets.
    #[inline]
    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Int(_) => 0,
                Self::Text(text) => usize::from(text.is_heap_allocated()) * text.len(),
                Self::Object(object) => object.footprint(),
                other => other.heap_bytes(),
            }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::BigInt(digits) => digits.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => items.iter().map(Self::footprint).sum(),
            Self::Windowed(windowed) => size_of::<Windowed>() + windowed.key.footprint(),
            Self::Verbatim(verbatim) => verbatim.text().len() + verbatim.value().footprint(),
            _ => 0,
        }
    }
}

/// Values are equal when they would be the same key: `1` equals `1.0`, and field order is ignored.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Null, _) | (_, Self::Null) => false,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => matches!((key::encode(self), key::encode(other)), (Ok(a), Ok(b)) if a == b),
        }
    }
}

/// Text as it is, times in ISO 8601, and everything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Timestamp(millis) => f.write_str(&time::format_timestamp(*millis)),
            Self::FineTimestamp(millis, nanos) => f.write_str(&time::format_fine_timestamp(*millis, *nanos)),
            Self::Date(days) => f.write_str(&time::format_date(*days)),
            Self::Verbatim(verbatim) if let Self::Text(text) = verbatim.value() => f.write_str(text),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, json::to_string(self)) {
            (_, Ok(text)) => f.write_str(&text),
            (Self::Float(number), Err(_)) => write!(f, "{number}"),
            (_, Err(error)) => write!(f, "<{error}>"),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}
value_from!(bool => Bool, i64 => Int, i32 => Int, f64 => Float, &str => Text, String => Text, Text => Text);
value_from!(Vec<Value> => List, Object => Object, Decimal => Decimal);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(source: Option<T>) -> Self {
        source.map_or(Self::Null, Into::into)
    }
}

impl Window {
    pub(crate) fn kind(self, session: bool) -> WindowKind {
        if session { WindowKind::Session } else { WindowKind::Time { size: self.end.saturating_sub(self.start) } }
    }
}
