//! The parts of a URL, as `java.net.URI` gives them. Unlike a browser's parser, it changes nothing.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use rillway_record::Value;

use crate::error::expected;
use crate::functions::{Arguments, Function, Outcome, function};

pub static ALL: &[Function] = &[
    function(&["ksql_url_part"], 2..=2, |a| part(a, a.text(1)?)).costly(),
    function(&["ksql_url_parameter"], 2..=2, |a| {
        let (Value::Text(query), wanted) = (part(a, "query")?, a.text(1)?) else { return Ok(Value::Null) };
        let mut parameters = query.split('&').map(|parameter| parameter.split_once('=').unwrap_or((parameter, "")));
        Ok(parameters.find(|(name, _)| *name == wanted).map(|(_, value)| value).into())
    })
    .costly(),
    function(&["ksql_url_encode"], 1..=1, |a| {
        Ok(String::from_iter(form_urlencoded::byte_serialize(a.bytes(0)?)).into())
    })
    .costly(),
    function(&["ksql_url_decode"], 1..=1, |a| match a.text(0)? {
        text if has_whole_escapes(text) => Ok(decoded(&text.replace('+', " "))),
        _ => Err(expected("two hexadecimal digits after each `%`", &a[0])),
    })
    .costly(),
];

fn has_whole_escapes(text: &str) -> bool {
    text.split('%')
        .skip(1)
        .all(|rest| rest.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit())))
}

fn decoded(text: &str) -> Value {
    percent_decode_str(text).decode_utf8_lossy().into_owned().into()
}

fn part(a: &Arguments<'_>, name: &str) -> Outcome {
    static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"\A(?:(?<protocol>[a-zA-Z][a-zA-Z0-9+.-]*):)?(?://(?<authority>[^/?#]*))?(?<path>[^?#\[\]]*)(?:\?(?<query>[^#]*))?(?:#(?<fragment>[^#]*))?\z",
            r"\A(?:[^@]*@)?(?<host>[a-zA-Z0-9.-]+|\[[0-9a-fA-F:.]+\])(?::(?<port>[0-9]*))?\z",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let text = a.text(0)?;
    let is_legal = has_whole_escapes(text)
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c));
    let parts = PARTS[0].captures(text).filter(|_| is_legal).ok_or_else(|| expected("a URL", &a[0]))?;
    let of_url = |name| parts.name(name).map(|found| found.as_str());
    let of_server = |name| Some(PARTS[1].captures(of_url("authority")?)?.name(name)?.as_str());
    // Such as `mailto:a@b`, which has no path and no query.
    let is_opaque = of_url("protocol").is_some_and(|protocol| !text[protocol.len() + 1..].starts_with('/'));
    Ok(match name {
        "host" => of_server("host").into(),
        "port" => of_server("port").and_then(|digits| digits.parse::<i32>().ok()).into(),
        "path" | "query" if is_opaque => Value::Null,
        _ => of_url(name).map_or(Value::Null, decoded),
    })
}
