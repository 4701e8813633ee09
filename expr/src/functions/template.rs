//! `format` and `printf`: two spellings of the same placeholders.

use std::iter::repeat_n;

use bigdecimal::RoundingMode;
use compact_str::format_compact;
use rillway_record::{DataError, Decimal, Text, Value};

use super::{ANY_NUMBER, Arguments, Function, Outcome, Setting, chars, function};
use crate::arithmetic::{big, float, integer};
use crate::cast::append_text;
use crate::error::excerpt;
use crate::limits::check_text;

pub static ALL: &[Function] = &[
    function(&["format"], 1..=ANY_NUMBER, |a| fill(a, BRACES)).with(Setting::Checked(0, |text| BRACES.check(text))),
    function(&["printf"], 1..=ANY_NUMBER, |a| fill(a, PERCENT)).with(Setting::Checked(0, |text| PERCENT.check(text))),
];

const BRACES: Syntax = Syntax { marks: &['{', '}'], placeholder: braces };
const PERCENT: Syntax = Syntax { marks: &['%'], placeholder: percent };

/// Widths and precisions have at most three digits.
const MAX_COUNT: usize = 999;

struct Syntax {
    /// Each stands for itself when doubled. The first starts a placeholder.
    marks: &'static [char],
    /// Reads what follows the mark.
    placeholder: fn(&mut Cursor<'_>) -> Option<Placeholder>,
}

enum Piece<'a> {
    Literal(&'a str),
    Placeholder(Placeholder),
}

#[derive(Default)]
struct Placeholder {
    argument: Option<usize>,
    filler: Option<char>,
    alignment: Option<char>,
    plus: bool,
    zeros: bool,
    width: usize,
    thousands: bool,
    precision: Option<usize>,
    kind: Option<char>,
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn take(&mut self, among: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|next| among.contains(*next))?;
        self.0 = &self.0[1..];
        Some(next)
    }

    fn count(&mut self) -> Option<usize> {
        let rest = self.0.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = self.0[..self.0.len() - rest.len()].parse().ok().filter(|count| *count <= MAX_COUNT)?;
        self.0 = rest;
        Some(count)
    }
}

fn braces(input: &mut Cursor<'_>) -> Option<Placeholder> {
    let mut found = Placeholder { argument: input.count(), ..Placeholder::default() };
    if input.take(":").is_some() {
        let mut chars = input.0.chars();
        if let Some(filler) = chars.next().filter(|filler| *filler != '}')
            && chars.as_str().starts_with(['<', '>', '^'])
        {
            (found.filler, input.0) = (Some(filler), chars.as_str());
        }
        found.alignment = input.take("<>^");
        found.plus = input.take("+").is_some();
        found.zeros = input.take("0").is_some();
        found.width = input.count().unwrap_or(0);
        found.thousands = input.take(",").is_some();
        found.precision = if input.take(".").is_some() { Some(input.count()?) } else { None };
        found.kind = input.take("sdfxX");
    }
    input.take("}").map(|_| found)
}

fn percent(input: &mut Cursor<'_>) -> Option<Placeholder> {
    let mut found = Placeholder { alignment: Some('>'), ..Placeholder::default() };
    while let Some(flag) = input.take("-+0,") {
        match flag {
            '-' => found.alignment = Some('<'),
            '+' => found.plus = true,
            '0' => found.zeros = true,
            _ => found.thousands = true,
        }
    }
    found.width = input.count().unwrap_or(0);
    found.precision = if input.take(".").is_some() { Some(input.count()?) } else { None };
    found.kind = Some(input.take("sdfxX")?);
    Some(found)
}

impl Syntax {
    fn check(&self, template: &str) -> Result<(), DataError> {
        self.scan(template, |_| Ok(()))
    }

    fn scan(&self, mut rest: &str, mut visit: impl FnMut(Piece<'_>) -> Result<(), DataError>) -> Result<(), DataError> {
        while let Some(at) = rest.find(self.marks) {
            visit(Piece::Literal(&rest[..at]))?;
            let (mark, mut input) = (&rest[at..=at], Cursor(&rest[at + 1..]));
            if input.take(mark).is_some() {
                visit(Piece::Literal(mark))?;
            } else {
                let found =
                    (self.placeholder)(&mut input).filter(|found| mark.starts_with(self.marks[0]) && found.is_valid());
                let wrong =
                    || DataError::new(format_args!("no valid placeholder starts at `{}`", excerpt(&rest[at..])));
                visit(Piece::Placeholder(found.ok_or_else(wrong)?))?;
            }
            rest = input.0;
        }
        visit(Piece::Literal(rest))
    }
}

fn fill(a: &Arguments<'_>, syntax: Syntax) -> Outcome {
    let (mut out, mut seen) = (Text::default(), 0);
    syntax.scan(a.text(0)?, |piece| {
        match piece {
            Piece::Literal(text) => out.push_str(text),
            Piece::Placeholder(placeholder) => {
                let value = a.values.get(placeholder.argument.unwrap_or(seen) + 1);
                placeholder.write(value.ok_or_else(|| DataError::new("a placeholder has no argument"))?, &mut out)?;
                seen += 1;
            }
        }
        check_text(out.len())
    })?;
    Ok(out.into())
}

/// Integers and decimals do not pass through a float, which would change their digits.
fn fixed_point(number: &Value, digits: usize) -> Result<Text, DataError> {
    Ok(match Decimal::exactly(number) {
        Some(exact) => big(exact).with_scale_round(digits as i64, RoundingMode::HalfUp).to_plain_string().into(),
        None => format_compact!("{:.digits$}", float(number)?),
    })
}

impl Placeholder {
    fn is_valid(&self) -> bool {
        self.precision.is_none() || !matches!(self.kind, Some('d' | 'x' | 'X'))
    }

    fn write(&self, value: &Value, out: &mut Text) -> Result<(), DataError> {
        let is_number = self.kind.map_or(value.is_number(), |kind| kind != 's');
        let mut body = self.unpadded(value, is_number)?;
        let signed = usize::from(body.starts_with(['-', '+']));
        if is_number && self.thousands {
            let digits = body[signed..].bytes().take_while(u8::is_ascii_digit).count();
            (1..digits.div_ceil(3)).for_each(|group| body.insert(signed + digits - 3 * group, ','));
        }
        let missing = self.width.saturating_sub(body.chars().count());
        let (before, after) = match self.alignment.unwrap_or(if is_number { '>' } else { '<' }) {
            '<' => (0, missing),
            '^' => (missing / 2, missing.div_ceil(2)),
            _ if self.zeros && is_number => {
                body.insert_str(signed, &"0".repeat(missing));
                (0, 0)
            }
            _ => (missing, 0),
        };
        let filler = self.filler.unwrap_or(' ');
        out.extend(repeat_n(filler, before).chain(body.chars()).chain(repeat_n(filler, after)));
        Ok(())
    }

    fn unpadded(&self, value: &Value, is_number: bool) -> Result<Text, DataError> {
        let mut body = Text::default();
        match (self.kind, self.precision) {
            (Some('d'), _) => append_text(&integer(value)?.into(), &mut body)?,
            (Some('f'), digits) => body = fixed_point(value, digits.unwrap_or(6))?,
            (Some(kind @ ('x' | 'X')), _) => {
                let integer = integer(value)?;
                body = format_compact!("{}{:x}", if integer < 0 { "-" } else { "" }, integer.unsigned_abs());
                body = if kind == 'X' { body.to_ascii_uppercase() } else { body };
            }
            (_, Some(_)) if is_number => return Err(DataError::new("a number's precision needs `f`, as in {:.2f}")),
            (_, length) => {
                append_text(value, &mut body)?;
                body.truncate(length.map_or(body.len(), |length| chars::characters(&body, 0..length as i64).len()));
            }
        }
        if is_number && self.plus && !body.starts_with('-') {
            body.insert(0, '+');
        }
        Ok(body)
    }
}
