//! Calls, and the scalar functions whose arguments have fixed types.

use rillway_plan::Function;
use rillway_record::did_you_mean;
use rillway_schema::Type;

use self::Sort::*;
use super::typed::{Typed, misfit, texts};
use super::{Checked, Checker, aggregates, generic, lambdas};
use crate::syntax::ast::{Expr, Op};

/// The type of a parameter or a result.
#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Bool,
    Int,
    Long,
    /// As a parameter, any number.
    Real,
    Str,
    Bytes,
    Stamp,
    Date,
    Time,
    Unit,
    Strs,
    Chunks,
    Ints,
    Longs,
    StrMap,
    /// The parameter before it may be repeated.
    More,
}

/// A name, its parameters, its result, and its text. In that, `$0` is the first argument, and `$1..` all from the second on.
type Signature = (&'static str, &'static [Sort], Sort, &'static str);

#[rustfmt::skip]
const SIGNATURES: &[Signature] = &[
    ("UCASE", &[Str], Str, "upper($0)"),
    ("LCASE", &[Str], Str, "lower($0)"),
    ("INITCAP", &[Str], Str, "ksql_initcap($0)"),
    ("TRIM", &[Str], Str, "ksql_trim($0)"),
    ("LEN", &[Str], Int, "ksql_len($0)"),
    ("LEN", &[Bytes], Int, "ksql_len($0)"),
    ("CONCAT", &[Str, More], Str, "concat($0..)"),
    ("CONCAT", &[Bytes, More], Bytes, "ksql_concat_bytes(encode(''), $0..)"),
    ("CONCAT_WS", &[Str, Str, More], Str, "concat_ws($0..)"),
    ("CONCAT_WS", &[Bytes, Bytes, More], Bytes, "ksql_concat_bytes($0..)"),
    ("SUBSTRING", &[Str, Int], Str, "ksql_substring($0..)"),
    ("SUBSTRING", &[Str, Int, Int], Str, "ksql_substring($0..)"),
    ("SUBSTRING", &[Bytes, Int], Bytes, "ksql_substring($0..)"),
    ("SUBSTRING", &[Bytes, Int, Int], Bytes, "ksql_substring($0..)"),
    ("LPAD", &[Str, Int, Str], Str, "ksql_lpad($0..)"),
    ("LPAD", &[Bytes, Int, Bytes], Bytes, "ksql_lpad($0..)"),
    ("RPAD", &[Str, Int, Str], Str, "ksql_rpad($0..)"),
    ("RPAD", &[Bytes, Int, Bytes], Bytes, "ksql_rpad($0..)"),
    ("SPLIT", &[Str, Str], Strs, "ksql_split($0..)"),
    ("SPLIT", &[Bytes, Bytes], Chunks, "ksql_split($0..)"),
    ("SPLIT_TO_MAP", &[Str, Str, Str], StrMap, "ksql_split_to_map($0..)"),
    ("REPLACE", &[Str, Str, Str], Str, "replace($0..)"),
    ("INSTR", &[Str, Str], Int, "coalesce(ksql_instr($0.., 1, 1), 0)"),
    ("INSTR", &[Str, Str, Int], Int, "coalesce(ksql_instr($0.., 1), 0)"),
    ("INSTR", &[Str, Str, Int, Int], Int, "coalesce(ksql_instr($0..), 0)"),
    ("CHR", &[Int], Str, "ksql_chr($0)"),
    ("CHR", &[Str], Str, "ksql_chr($0)"),
    ("ELT", &[Int], Str, "NULL"),
    ("ELT", &[Int, Str, More], Str, "list_extract([$1..], greatest($0, 0))"),
    ("FIELD", &[Str], Int, "0"),
    ("FIELD", &[Str, Str, More], Int, "coalesce(ksql_optional(list_position([$1..], ksql_required($0))), 0)"),
    ("MASK", &[Str], Str, "ksql_mask($0, 'keep_left', 0, 'X', 'x', 'n', '-')"),
    ("MASK", &[Str, Str, Str, Str, Str], Str, "ksql_mask($0, 'keep_left', 0, $1..)"),
    ("MASK_LEFT", &[Str, Int], Str, "ksql_mask($0, 'left', $1, 'X', 'x', 'n', '-')"),
    ("MASK_LEFT", &[Str, Int, Str, Str, Str, Str], Str, "ksql_mask($0, 'left', $1..)"),
    ("MASK_RIGHT", &[Str, Int], Str, "ksql_mask($0, 'right', $1, 'X', 'x', 'n', '-')"),
    ("MASK_RIGHT", &[Str, Int, Str, Str, Str, Str], Str, "ksql_mask($0, 'right', $1..)"),
    ("MASK_KEEP_LEFT", &[Str, Int], Str, "ksql_mask($0, 'keep_left', $1, 'X', 'x', 'n', '-')"),
    ("MASK_KEEP_LEFT", &[Str, Int, Str, Str, Str, Str], Str, "ksql_mask($0, 'keep_left', $1..)"),
    ("MASK_KEEP_RIGHT", &[Str, Int], Str, "ksql_mask($0, 'keep_right', $1, 'X', 'x', 'n', '-')"),
    ("MASK_KEEP_RIGHT", &[Str, Int, Str, Str, Str, Str], Str, "ksql_mask($0, 'keep_right', $1..)"),
    ("MD5", &[Str], Str, "md5($0)"),
    ("UUID", &[Bytes], Str, "ksql_uuid($0)"),
    ("ENCODE", &[Str, Str, Str], Str, "ksql_encode($0..)"),
    ("TO_BYTES", &[Str, Str], Bytes, "ksql_to_bytes($0..)"),
    ("FROM_BYTES", &[Bytes, Str], Str, "ksql_from_bytes($0..)"),
    ("INT_FROM_BYTES", &[Bytes], Int, "ksql_int_from_bytes($0, 'BIG_ENDIAN')"),
    ("INT_FROM_BYTES", &[Bytes, Str], Int, "ksql_int_from_bytes($0..)"),
    ("BIGINT_FROM_BYTES", &[Bytes], Long, "ksql_bigint_from_bytes($0, 'BIG_ENDIAN')"),
    ("BIGINT_FROM_BYTES", &[Bytes, Str], Long, "ksql_bigint_from_bytes($0..)"),
    ("DOUBLE_FROM_BYTES", &[Bytes], Real, "ksql_double_from_bytes($0, 'BIG_ENDIAN')"),
    ("DOUBLE_FROM_BYTES", &[Bytes, Str], Real, "ksql_double_from_bytes($0..)"),

    ("REGEXP_EXTRACT", &[Str, Str], Str, "list_first(regexp_extract_all($1, $0))"),
    ("REGEXP_EXTRACT", &[Str, Str, Int], Str, "list_first(regexp_extract_all($1, $0, $2))"),
    ("REGEXP_EXTRACT_ALL", &[Str, Str], Strs, "regexp_extract_all($1, $0)"),
    ("REGEXP_EXTRACT_ALL", &[Str, Str, Int], Strs, "regexp_extract_all($1, $0, $2)"),
    ("REGEXP_REPLACE", &[Str, Str, Str], Str, "regexp_replace($0, $1, ksql_replacement($2), 'g')"),
    ("REGEXP_SPLIT_TO_ARRAY", &[Str, Str], Strs, "regexp_split_to_array($0..)"),

    ("EXTRACTJSONFIELD", &[Str, Str], Str, "ksql_json_field($0..)"),
    ("IS_JSON_STRING", &[Str], Bool, "coalesce(ksql_is_json($0), false)"),
    ("JSON_ARRAY_LENGTH", &[Str], Int, "ksql_json_length($0)"),
    ("JSON_CONCAT", &[Str, More], Str, "ksql_json_concat($0..)"),
    ("JSON_ITEMS", &[Str], Strs, "ksql_json_items($0)"),
    ("JSON_KEYS", &[Str], Strs, "json_keys(ksql_json_records($0))"),
    ("JSON_RECORDS", &[Str], StrMap, "ksql_json_records($0)"),

    ("URL_DECODE_PARAM", &[Str], Str, "ksql_url_decode($0)"),
    ("URL_ENCODE_PARAM", &[Str], Str, "ksql_url_encode($0)"),
    ("URL_EXTRACT_FRAGMENT", &[Str], Str, "ksql_url_part($0, 'fragment')"),
    ("URL_EXTRACT_HOST", &[Str], Str, "ksql_url_part($0, 'host')"),
    ("URL_EXTRACT_PARAMETER", &[Str, Str], Str, "ksql_url_parameter($0..)"),
    ("URL_EXTRACT_PATH", &[Str], Str, "ksql_url_part($0, 'path')"),
    ("URL_EXTRACT_PORT", &[Str], Int, "ksql_url_part($0, 'port')"),
    ("URL_EXTRACT_PROTOCOL", &[Str], Str, "ksql_url_part($0, 'protocol')"),
    ("URL_EXTRACT_QUERY", &[Str], Str, "ksql_url_part($0, 'query')"),

    ("PI", &[], Real, "pi()"),
    ("SIGN", &[Real], Int, "sign($0)"),
    ("EXP", &[Real], Real, "ksql_real('exp', $0)"),
    ("LN", &[Real], Real, "ksql_real('ln', $0)"),
    ("LOG", &[Real], Real, "ksql_real('ln', $0)"),
    ("LOG", &[Real, Real], Real, "ksql_real('log', $0..)"),
    ("POWER", &[Real, Real], Real, "ksql_real('power', $0..)"),
    ("SQRT", &[Real], Real, "ksql_real('sqrt', $0)"),
    ("CBRT", &[Real], Real, "ksql_real('cbrt', $0)"),
    ("DEGREES", &[Real], Real, "ksql_real('degrees', $0)"),
    ("RADIANS", &[Real], Real, "ksql_real('radians', $0)"),
    ("SIN", &[Real], Real, "ksql_real('sin', $0)"),
    ("COS", &[Real], Real, "ksql_real('cos', $0)"),
    ("TAN", &[Real], Real, "ksql_real('tan', $0)"),
    ("COT", &[Real], Real, "ksql_real('cot', $0)"),
    ("ASIN", &[Real], Real, "ksql_real('asin', $0)"),
    ("ACOS", &[Real], Real, "ksql_real('acos', $0)"),
    ("ATAN", &[Real], Real, "ksql_real('atan', $0)"),
    ("ATAN2", &[Real, Real], Real, "ksql_real('atan2', $0..)"),
    ("SINH", &[Real], Real, "ksql_real('sinh', $0)"),
    ("COSH", &[Real], Real, "ksql_real('cosh', $0)"),
    ("TANH", &[Real], Real, "ksql_real('tanh', $0)"),
    ("GEO_DISTANCE", &[Real, Real, Real, Real], Real, "ksql_geo_distance($0.., 'KM')"),
    ("GEO_DISTANCE", &[Real, Real, Real, Real, Str], Real, "ksql_geo_distance($0, $1, $2, $3, coalesce($4, 'KM'))"),
    ("GENERATE_SERIES", &[Int, Int], Ints, "ksql_series($0..)"),
    ("GENERATE_SERIES", &[Int, Int, Int], Ints, "ksql_series($0..)"),
    ("GENERATE_SERIES", &[Long, Long], Longs, "ksql_series($0..)"),
    ("GENERATE_SERIES", &[Long, Long, Int], Longs, "ksql_series($0..)"),

    ("UNIX_DATE", &[Date], Int, "$0"),
    ("UNIX_TIMESTAMP", &[Stamp], Long, "$0"),
    ("FROM_DAYS", &[Int], Date, "$0"),
    ("FROM_UNIXTIME", &[Long], Stamp, "$0"),
    ("CONVERT_TZ", &[Stamp, Str, Str], Stamp, "ksql_convert_tz($0..)"),
    ("FORMAT_DATE", &[Date, Str], Str, "ksql_format_date($0..)"),
    ("DATETOSTRING", &[Int, Str], Str, "ksql_format_date($0..)"),
    ("FORMAT_TIME", &[Time, Str], Str, "ksql_format_time($0..)"),
    ("FORMAT_TIMESTAMP", &[Stamp, Str], Str, "ksql_format_timestamp($0.., 'UTC')"),
    ("FORMAT_TIMESTAMP", &[Stamp, Str, Str], Str, "ksql_format_timestamp($0..)"),
    ("TIMESTAMPTOSTRING", &[Long, Str], Str, "ksql_format_timestamp($0.., 'UTC')"),
    ("TIMESTAMPTOSTRING", &[Long, Str, Str], Str, "ksql_format_timestamp($0..)"),
    ("PARSE_DATE", &[Str, Str], Date, "ksql_parse_date($0.., true)"),
    ("STRINGTODATE", &[Str, Str], Int, "ksql_parse_date($0..)"),
    ("PARSE_TIME", &[Str, Str], Time, "ksql_parse_time($0..)"),
    ("PARSE_TIMESTAMP", &[Str, Str], Stamp, "ksql_parse_timestamp($0.., 'UTC')"),
    ("PARSE_TIMESTAMP", &[Str, Str, Str], Stamp, "ksql_parse_timestamp($0..)"),
    ("STRINGTOTIMESTAMP", &[Str, Str], Long, "ksql_parse_timestamp($0.., 'UTC')"),
    ("STRINGTOTIMESTAMP", &[Str, Str, Str], Long, "ksql_parse_timestamp($0..)"),
    ("DATEADD", &[Unit, Int, Date], Date, "(($2 * 86400000 + $1 * $0) // 86400000)"),
    ("DATESUB", &[Unit, Int, Date], Date, "(($2 * 86400000 - $1 * $0) // 86400000)"),
    ("TIMEADD", &[Unit, Int, Time], Time, "((($2 + $1 * $0) % 86400000 + 86400000) % 86400000)"),
    ("TIMESUB", &[Unit, Int, Time], Time, "((($2 - $1 * $0) % 86400000 + 86400000) % 86400000)"),
    ("TIMESTAMPADD", &[Unit, Int, Stamp], Stamp, "($2 + $1 * $0)"),
    ("TIMESTAMPSUB", &[Unit, Int, Stamp], Stamp, "($2 - $1 * $0)"),
];

/// Without arguments, these would give another result when a record is processed again.
const NOT_DETERMINISTIC: [&str; 4] = ["RANDOM", "UUID", "UNIX_DATE", "UNIX_TIMESTAMP"];

/// Every function and aggregate. A name may come several times.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().map(|(name, ..)| *name).chain(generic::NAMES).chain(lambdas::NAMES).chain(aggregates::NAMES)
}

impl Sort {
    fn of(self) -> Type {
        match self {
            Bool => Type::Boolean,
            Int => Type::Int,
            Long | Unit | More => Type::BigInt,
            Real => Type::Double,
            Str => Type::String,
            Bytes => Type::Bytes,
            Stamp => Type::Timestamp,
            Date => Type::Date,
            Time => Type::Time,
            Strs => Type::array(Type::String),
            Chunks => Type::array(Type::Bytes),
            Ints => Type::array(Type::Int),
            Longs => Type::array(Type::BigInt),
            StrMap => Type::map(Type::String),
        }
    }

    fn takes(self, argument: &Expr, typed: &Typed) -> bool {
        match (self, &typed.of) {
            _ if matches!(argument.it.op, Op::Unit(_)) => self == Unit,
            (_, None) => true,
            (Unit, _) => false,
            (Real, Some(of)) => of.is_number(),
            (Stamp | Date | Time, Some(Type::String)) => true,
            (Long, Some(of)) => of.is_integer(),
            (_, Some(of)) => *of == self.of(),
        }
    }

    fn describe(self) -> String {
        match self {
            More => "...".into(),
            Unit => "a unit such as DAYS".into(),
            other => other.of().to_string(),
        }
    }
}

fn fill(template: &str, arguments: &[Typed]) -> String {
    let mut parts = template.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let index = usize::from(part.as_bytes()[0] - b'0');
        match part[1..].strip_prefix("..") {
            Some(rest) => text += &(texts(&arguments[index..]) + rest),
            None => text += &(arguments[index].text.clone() + &part[1..]),
        }
    }
    text
}

impl Checker<'_> {
    pub(super) fn call(&self, call: &Expr, name: &str) -> Checked {
        if call.it.args.is_empty() && NOT_DETERMINISTIC.contains(&name) {
            return Err(call.mistake(format_args!(
                "{name}() is not available, since a replay must give the same result; a row has ROWTIME"
            )));
        } else if aggregates::is_aggregate(&call.it.op) {
            return Err(call.mistake(format_args!("{name} is an aggregate: it belongs in the SELECT or HAVING of a query with GROUP BY, and not within another")));
        } else if generic::is_table_function(&call.it.op) {
            return Err(call.mistake(format_args!("{name} gives rows: it belongs in the SELECT of a query on a stream, without GROUP BY, and not within another")));
        } else if lambdas::NAMES.contains(&name) {
            return self.with_lambda(call, name);
        } else if !function_names().any(|known| known == name) {
            return Err(call.mistake(format_args!("unknown function `{name}`{}", did_you_mean(name, function_names()))));
        }
        let mut arguments =
            call.it.args.iter().map(|argument| self.argument(argument)).collect::<Result<Vec<_>, _>>()?;
        if generic::NAMES.contains(&name) {
            return self.generic(call, name, &arguments);
        }
        let forms = || SIGNATURES.iter().filter(|(known, ..)| *known == name);
        let fits = |(_, parameters, ..): &&Signature| {
            let (fixed, repeated) = match parameters {
                [fixed @ .., More] => (fixed, fixed.last()),
                all => (*all, None),
            };
            let sort = |index| fixed.get(index).or(repeated);
            let mut given = call.it.args.iter().zip(&arguments).enumerate();
            arguments.len() >= fixed.len()
                && given.all(|(index, (expr, typed))| sort(index).is_some_and(|it| it.takes(expr, typed)))
        };
        let Some((_, sorts, result, template)) = forms().find(fits) else {
            let form = |(_, sorts, ..): &Signature| {
                format!("({})", Vec::from_iter(sorts.iter().map(|it| it.describe())).join(", "))
            };
            return Err(misfit(call, name, &Vec::from_iter(forms().map(form)).join(" or "), &arguments));
        };
        for (argument, sort) in arguments.iter_mut().zip(*sorts).filter(|(_, sort)| matches!(sort, Stamp | Date | Time))
        {
            *argument = self.cast(argument, &sort.of())?;
        }
        Ok(Typed::from_parts(fill(template, &arguments), result.of(), &arguments).fallible())
    }

    pub(super) fn declared_call(&self, call: &Expr, function: &Function) -> Checked {
        let (parameters, result) = function.signature.as_ref().expect("a script declares types");
        let given = call.it.args.iter().map(|argument| self.argument(argument)).collect::<Result<Vec<_>, _>>()?;
        let fitted = |(typed, wanted): (&Typed, &Type)| match &typed.of {
            Some(of) if of != wanted => self.widened_to(typed, wanted),
            _ => Some(typed.clone()),
        };
        let arguments = given.iter().zip(parameters).map(fitted).collect::<Option<Vec<_>>>();
        let Some(arguments) = arguments.filter(|_| given.len() == parameters.len()) else {
            let wanted = Vec::from_iter(parameters.iter().map(Type::to_string)).join(", ");
            return Err(misfit(call, &function.name.to_uppercase(), &format!("({wanted})"), &given));
        };
        let text = format!("\"{}\"({})", function.name, texts(&arguments));
        Ok(Typed::from_parts(text, result.clone(), &arguments).fallible())
    }

    /// ksqlDB catches what an inner call throws, and passes NULL in its place.
    pub(super) fn argument(&self, argument: &Expr) -> Checked {
        match argument.it.op {
            Op::Unit(millis) => Ok(Typed::constant(millis.to_string(), Type::BigInt)),
            Op::Call(_) | Op::Declared(_) | Op::Field(_) => self.value(argument),
            _ => self.check(argument).map(Typed::required),
        }
    }
}
