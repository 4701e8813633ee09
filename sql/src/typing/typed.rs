//! An expression of a plan as text, with what is known of it.

use rillway_expr::text_literal;
use rillway_plan::Mistake;
use rillway_schema::{Column, Type};

use crate::syntax::ast::Expr;

#[derive(Debug, Clone, PartialEq)]
pub struct Typed {
    /// It needs no parentheses to be an operand.
    pub text: String,
    /// A bare NULL has none.
    pub of: Option<Type>,
    pub is_never_null: bool,
    pub(super) can_fail: bool,
    /// In ksqlDB, arithmetic on NULL makes all around it NULL, up to the next column, cast or inner call: even
    /// `IFNULL(x + 1, 0)`. This says that a NULL result is of that kind.
    pub(super) null_spreads: bool,
    /// It has a `ksql_required`, and still lacks the `ksql_bounded` around that.
    pub(super) requires: bool,
    /// For a comparison, a quicker text that gives NULL in place of some false results.
    pub(super) unless_null: Option<String>,
}

fn name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The text of a field of `parent`.
pub fn field(parent: &str, field: &str) -> String {
    let is_path = parent.chars().all(|c| c.is_ascii_alphanumeric() || "_.\"".contains(c)) && parent != "NULL";
    if is_path {
        format!("{parent}.{}", name(field))
    } else {
        format!("list_extract({parent}, {})", text_literal(field))
    }
}

impl Typed {
    /// One that cannot fail, such as a column.
    pub fn new(text: impl Into<String>, of: Type) -> Self {
        let (is_never_null, can_fail, null_spreads, requires, unless_null) = Default::default();
        Self { text: text.into(), of: Some(of), is_never_null, can_fail, null_spreads, requires, unless_null }
    }

    pub(super) fn constant(text: String, of: Type) -> Self {
        let text = if text.starts_with('-') { format!("({text})") } else { text };
        Self::new(text, of).never_null()
    }

    /// One that fails only if one of its parts does.
    pub(super) fn from_parts<'a>(text: String, of: Type, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::new(text, of), |whole, part| Self {
            can_fail: whole.can_fail || part.can_fail,
            requires: whole.requires || part.requires,
            ..whole
        })
    }

    pub(super) fn list(items: &[Self], of: Type) -> Self {
        Self::from_parts(format!("[{}]", texts(items)), Type::array(of), items).never_null()
    }

    pub fn object(fields: Vec<Column>, values: &[Self]) -> Self {
        let entries = fields.iter().zip(values).map(|(field, value)| format!("{}: {}", name(&field.name), value.text));
        let text = if fields.is_empty() {
            "ksql_map([])".into()
        } else {
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        };
        Self::from_parts(text, Type::Struct(fields), values).never_null()
    }

    /// The result of a function of it that gives NULL for NULL.
    pub(super) fn map(&self, of: Type, text: impl FnOnce(&str) -> String) -> Self {
        Self { text: text(&self.text), of: Some(of), unless_null: None, ..self.clone() }
    }

    pub(super) fn fallible(self) -> Self {
        Self { can_fail: true, ..self }
    }

    pub fn never_null(self) -> Self {
        Self { is_never_null: true, ..self }
    }

    /// Makes it fit to be an operand of something that would not pass a spreading NULL on by itself.
    pub(super) fn required(self) -> Self {
        if !self.null_spreads {
            return self;
        }
        let text = format!("ksql_required({})", self.text);
        Self { text, null_spreads: false, requires: true, is_never_null: true, unless_null: None, ..self }
    }

    /// For an operand of which ksqlDB cannot take NULL.
    pub(super) fn unboxed(self) -> Self {
        Self { null_spreads: self.null_spreads || !self.is_never_null, ..self }
    }

    /// Its type, for messages.
    pub fn describe(&self) -> String {
        self.of.as_ref().map_or("NULL".into(), Type::to_string)
    }
}

pub(super) fn texts(all: &[Typed]) -> String {
    Vec::from_iter(all.iter().map(|typed| typed.text.as_str())).join(", ")
}

/// The mistake of calling a function with arguments of other types than `wanted` describes.
pub(super) fn misfit(call: &Expr, name: &str, wanted: &str, given: &[Typed]) -> Mistake {
    let given = Vec::from_iter(given.iter().map(Typed::describe)).join(", ");
    call.mistake(format_args!("{name} takes {wanted}, not ({given})"))
}
