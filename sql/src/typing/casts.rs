//! `CAST`, and the conversions that happen without one.

use rillway_plan::Mistake;
use rillway_record::Decimal;
use rillway_record::time::MILLIS_PER_DAY;
use rillway_schema::Type;

use super::typed::{Typed, field};
use super::{Checked, Checker};
use crate::syntax::ast::Expr;

impl Checker<'_> {
    pub(super) fn cast_expr(&self, operand: &Expr, to: &Type) -> Checked {
        Ok(self.bounded(self.cast(&self.check(operand)?, to)?))
    }

    pub fn cast(&self, typed: &Typed, to: &Type) -> Checked {
        use Type::*;
        let call = |name: &str| typed.map(to.clone(), |text| format!("{name}({text})"));
        let Some(from) = typed.of.as_ref().filter(|from| *from != to) else {
            return Ok(typed.map(to.clone(), str::to_owned));
        };
        Ok(match (from, to) {
            (Int, BigInt) => typed.map(BigInt, str::to_owned),
            (BigInt | Double | Decimal { .. }, Int | BigInt) => self.narrowed(typed, to),
            (Int | BigInt | Decimal { .. }, Double) | (Boolean | Int | BigInt | Decimal { .. }, String) => {
                typed.map(to.clone(), |text| format!("CAST({text} AS {to})"))
            }
            (Double, Decimal { .. }) => rescaled(&typed.map(String, |text| format!("ksql_double_text({text})")), to),
            (Int | BigInt | Decimal { .. } | String, Decimal { .. }) => rescaled(typed, to),
            (Double, String) => call("ksql_double_text"),
            (String, Boolean) => call("ksql_parse_boolean"),
            (String, Int | BigInt) => {
                typed.map(to.clone(), |text| format!("CAST(ksql_parse_integer({text}) AS {to})")).fallible()
            }
            // The product fails for NaN and the infinities, as ksqlDB's cast does.
            (String, Double) => typed.map(Double, |text| format!("(CAST({text} AS DOUBLE) * 1)")).fallible(),
            (String, Timestamp) => call("ksql_timestamp").fallible(),
            (String, Date) => call("ksql_date").fallible(),
            (String, Time) => call("ksql_time").fallible(),
            (String, Bytes) => typed.map(Bytes, |text| format!("ksql_to_bytes({text}, 'base64')")).fallible(),
            (Timestamp, String) => typed
                .map(String, |text| format!("ksql_format_timestamp({text}, 'yyyy-MM-dd''T''HH:mm:ss.SSS', 'UTC')"))
                .fallible(),
            (Date, String) => call("ksql_date_text"),
            (Time, String) => call("ksql_time_text"),
            (Timestamp, Date) => {
                typed.map(Date, |text| format!("(date(epoch_ms({text})) - DATE '1970-01-01')")).fallible()
            }
            (Timestamp, Time) => {
                typed.map(Time, |text| format!("(({text} % {MILLIS_PER_DAY} + {MILLIS_PER_DAY}) % {MILLIS_PER_DAY})"))
            }
            (Date, Timestamp) => typed.map(Timestamp, |text| format!("({text} * {MILLIS_PER_DAY})")),
            (Array(_), Array(item)) | (Map(_), Map(item)) => {
                self.each_part(typed, |this, part| this.cast(part, item))?
            }
            (Struct(_), Struct(fields)) => self.with_fields(typed, |this, of_field| {
                let value = |field: &rillway_schema::Column| match of_field(&field.name) {
                    Some(own) => this.cast(&own, &field.of),
                    None => Ok(Typed::new("NULL", field.of.clone())),
                };
                Ok(Typed::object(fields.clone(), &fields.iter().map(value).collect::<Result<Vec<_>, _>>()?))
            })?,
            (Array(_) | Map(_) | Struct(_), String)
                if !from.has(&|it| matches!(it, Timestamp | Date | Time | Bytes)) =>
            {
                let kind = match from {
                    Array(_) => "array",
                    Map(_) => "map",
                    _ => "struct",
                };
                let parts = self.each_part(typed, |this, part| this.cast(part, &String))?;
                parts.map(String, |text| format!("ksql_show({text}, '{kind}')"))
            }
            _ => return Err(Mistake::new(format_args!("{from} cannot be cast to {to}"))),
        })
    }

    /// A number as an INTEGER or a BIGINT, without its fraction. ksqlDB wraps one that does not fit.
    pub(super) fn narrowed(&self, number: &Typed, to: &Type) -> Typed {
        let bits = if *to == Type::Int { 32 } else { 64 };
        match number.of {
            _ if self.recovers => number.map(to.clone(), |text| format!("ksql_wrap({text}, {bits})")),
            Some(Type::Int | Type::BigInt) => number.map(to.clone(), |text| format!("CAST({text} AS {to})")).fallible(),
            _ => number.map(to.clone(), |text| format!("CAST(trunc({text}) AS {to})")).fallible(),
        }
    }

    /// Converts each item of an array, each value of a map or each field of a struct.
    pub(super) fn each_part(&self, whole: &Typed, convert: impl Fn(&Self, &Typed) -> Checked) -> Checked {
        let (inner, name) = self.within_lambda();
        match whole.of.clone() {
            Some(Type::Array(of)) => {
                let item = convert(&inner, &Typed::new(&name, (*of).clone()))?;
                let text = if item.text == name {
                    whole.text.clone()
                } else {
                    format!("list_transform({}, lambda {name}: {})", whole.text, item.text)
                };
                Ok(Typed::from_parts(text, Type::array(item.of.clone().unwrap_or(*of)), [whole, &item]))
            }
            Some(Type::Map(of)) => {
                let value = convert(&inner, &Typed::new(field(&name, "V"), (*of).clone()))?;
                let entries = format!(
                    "list_transform(ksql_entries({}), lambda {name}: {{K: {name}.K, V: {}}})",
                    whole.text, value.text
                );
                let text =
                    if value.text == field(&name, "V") { whole.text.clone() } else { format!("ksql_map({entries})") };
                Ok(Typed::from_parts(text, Type::map(value.of.clone().unwrap_or(*of)), [whole, &value]))
            }
            Some(Type::Struct(mut fields)) => self.with_fields(whole, |this, of_field| {
                let mut values = Vec::new();
                for field in &mut fields {
                    let value = convert(this, &of_field(&field.name).expect("it is the struct's own"))?;
                    field.of = value.of.clone().unwrap_or(field.of.clone());
                    values.push(value);
                }
                Ok(Typed::object(fields, &values))
            }),
            _ => Ok(whole.clone()),
        }
    }

    /// Builds a value from the fields of a struct, or NULL if that is NULL.
    fn with_fields(
        &self,
        whole: &Typed,
        build: impl FnOnce(&Self, &dyn Fn(&str) -> Option<Typed>) -> Checked,
    ) -> Checked {
        let fields = if let Some(Type::Struct(fields)) = &whole.of { &fields[..] } else { &[] };
        self.bind(whole, |this, name| {
            let of_field = |wanted: &str| {
                fields.iter().find(|it| it.name == wanted).map(|it| Typed::new(field(name, wanted), it.of.clone()))
            };
            let built = build(this, &of_field)?;
            Ok(Typed { text: format!("if({name} IS NULL, NULL, {})", built.text), is_never_null: false, ..built })
        })
    }

    /// Lets `body` use a value several times, while it is written and computed once.
    pub(super) fn bind(&self, value: &Typed, body: impl FnOnce(&Self, &str) -> Checked) -> Checked {
        if value.text.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) {
            return body(self, &value.text);
        }
        let (inner, name) = self.within_lambda();
        let body = body(&inner, &name)?;
        let text = format!("list_first(list_transform([{}], lambda {name}: {}))", value.text, body.text);
        Ok(Typed { of: body.of.clone(), ..Typed::from_parts(text, Type::String, [value, &body]) })
    }

    /// The checker for the body of a lambda, and a name for its parameter that no lambda around it has.
    pub(super) fn within_lambda(&self) -> (Self, String) {
        let (mut inner, name) = (self.clone(), format!("x{}", self.parameters.len()));
        inner.parameters.push((String::new(), Typed::new(&name, Type::String)));
        (inner, name)
    }
}

/// Rounds half up to a decimal's scale, and fails if its digits are too few.
pub(super) fn rescaled(number: &Typed, to: &Type) -> Typed {
    let (precision, scale) = digits(to);
    let [precision, scale] = [precision, scale].map(|count| count.min(Decimal::MAX_DIGITS));
    number.map(to.clone(), |text| format!("CAST({text} AS DECIMAL({precision}, {scale}))")).fallible()
}

/// The precision and scale of the decimal that holds any value of an exact type.
pub(super) fn digits(of: &Type) -> (u32, u32) {
    match of {
        Type::Decimal { precision, scale } => (*precision, *scale),
        Type::Int => (10, 0),
        _ => (19, 0),
    }
}
