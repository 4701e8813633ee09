//! Numbers as spreadsheets write them.

use std::borrow::Cow;

use rillway_record::{Value, json};

use crate::files::options::Decimal;

/// More digits than this after a plus sign are a telephone number.
const MAX_SIGNED_DIGITS: usize = 6;

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// From ASCII to the full-width forms that East Asian keyboards type.
const FULL_WIDTH_SHIFT: u32 = 0xfee0;

/// Digits that arithmetic would spoil: `007`, or `+4930123456`.
pub fn is_code(cell: &str) -> bool {
    match cell.as_bytes() {
        [b'0', b'0'..=b'9', ..] => true,
        [b'+', digits @ ..] => digits.len() > MAX_SIGNED_DIGITS && !digits.iter().any(|byte| b".,".contains(byte)),
        _ => false,
    }
}

pub fn without_currency(cell: &str) -> Cow<'_, str> {
    if cell.contains(CURRENCIES) { cell.replace(CURRENCIES, "").trim().to_owned().into() } else { cell.into() }
}

/// A number that may have a currency's sign.
pub fn parse_amount(cell: &str, decimal: Decimal) -> Option<Value> {
    parse(&without_currency(cell), decimal)
}

pub fn parse(cell: &str, decimal: Decimal) -> Option<Value> {
    if let Ok(integer) = cell.parse() {
        return Some(Value::Int(integer));
    }
    if cell.contains(is_full_width) {
        let narrow = |c: char| if is_full_width(c) { char::from((u32::from(c) - FULL_WIDTH_SHIFT) as u8) } else { c };
        return parse(&cell.chars().map(narrow).collect::<String>(), decimal);
    }
    let (mark, other_mark) = match decimal {
        Decimal::Point => ('.', ','),
        Decimal::Comma => (',', '.'),
    };
    // Accountants write `(7.25)`, and their systems `7.25-`.
    let bracketed = || cell.strip_prefix('(')?.strip_suffix(')');
    let (sign, unsigned) =
        match cell.strip_prefix(['-', '\u{2212}']).or_else(|| cell.strip_suffix('-')).or_else(bracketed) {
            Some(rest) => ("-", rest),
            None => ("", cell.strip_prefix('+').unwrap_or(cell)),
        };
    let (mantissa, exponent) = split(unsigned, &['e', 'E']);
    let (whole, fraction) = split(mantissa, &[mark]);
    let whole = ungrouped(whole, other_mark)?;
    let exponent_fits = exponent.is_none_or(|power| power.parse::<i16>().is_ok());
    if !exponent_fits || !is_digits(fraction.unwrap_or("")) || whole.len() + fraction.map_or(0, str::len) == 0 {
        return None;
    }
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let plain = match (fraction, exponent) {
        (None, None) => format!("{sign}{whole}"),
        (Some(""), None) => format!("{sign}{whole}.0"),
        (Some(fraction), None) => format!("{sign}{whole}.{fraction}"),
        (_, Some(exponent)) => {
            let number = format!("{sign}{whole}.{}0e{exponent}", fraction.unwrap_or(""));
            return number.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
        }
    };
    json::parse(&plain).ok()
}

fn is_full_width(c: char) -> bool {
    ('\u{ff01}'..='\u{ff5e}').contains(&c)
}

fn split<'a>(text: &'a str, marks: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(marks).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of `1234567`, `1,234,567` or the Indian `12,34,567`.
fn ungrouped(whole: &str, group_mark: char) -> Option<String> {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else { return Some(whole.into()) };
    let groups: Vec<&str> = whole.split(mark).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    let middle_has = |digits| middle.iter().all(|group| group.len() == digits);
    let fits = (mark == group_mark || " \u{a0}\u{202f}'\u{2019}".contains(mark))
        && groups.iter().all(|group| is_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (middle_has(3) || (mark == ',' && middle_has(2)));
    fits.then(|| groups.concat())
}
