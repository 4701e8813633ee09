//! Bytes, and the encodings that spell them.

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::Engine;
use rillway_record::{DataError, Value};

use crate::error::expected;
use crate::functions::{ANY_NUMBER, Arguments, Function, Outcome, function};
use crate::limits::check_text;

/// As Java's, it does without padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub static ALL: &[Function] = &[
    function(&["ksql_to_bytes"], 2..=2, |a| Ok(Value::Bytes(decode(a.text(0)?, a.text(1)?)?.into()))).costly(),
    function(&["ksql_from_bytes"], 2..=2, |a| encode(a.bytes(0)?, a.text(1)?).map(Value::from)).costly(),
    function(&["ksql_encode"], 3..=3, recode).costly(),
    // The separator comes first.
    function(&["ksql_concat_bytes"], 1..=ANY_NUMBER, |a| {
        if a[0].is_null() {
            return Ok(Value::Null);
        }
        let parts = (1..a.len()).filter(|index| !a[*index].is_null()).map(|index| a.bytes(index));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        check_text(parts.iter().map(|part| part.len() + a.bytes(0).map_or(0, <[u8]>::len)).sum())?;
        Ok(Value::Bytes(parts.join(a.bytes(0)?).into()))
    })
    .seeing_nulls(),
    function(&["ksql_int_from_bytes"], 2..=2, |a| Ok(i32::from_be_bytes(big_endian(a)?).into())),
    function(&["ksql_bigint_from_bytes"], 2..=2, |a| Ok(i64::from_be_bytes(big_endian(a)?).into())),
    function(&["ksql_double_from_bytes"], 2..=2, |a| Ok(f64::from_be_bytes(big_endian(a)?).into())),
    function(&["ksql_uuid"], 1..=1, |a| {
        let Ok(bytes) = <[u8; 16]>::try_from(a.bytes(0)?) else { return Ok(Value::Null) };
        let digits = format!("{:032x}", u128::from_be_bytes(bytes));
        Ok([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into())
    }),
];

fn unknown(encoding: &str) -> DataError {
    expected("'hex', 'utf8', 'ascii' or 'base64'", &encoding.into())
}

fn decode(text: &str, encoding: &str) -> Result<Vec<u8>, DataError> {
    let decoded = match encoding.to_ascii_lowercase().as_str() {
        "utf8" => Some(text.into()),
        "ascii" => Some(text.chars().map(|c| if c.is_ascii() { c as u8 } else { b'?' }).collect()),
        "base64" => BASE64.decode(text).ok(),
        "hex" => {
            let digit = |digit: &u8| char::from(*digit).to_digit(16);
            text.as_bytes()
                .chunks(2)
                .map(|pair| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8))
                .collect()
        }
        _ => return Err(unknown(encoding)),
    };
    decoded.ok_or_else(|| expected(encoding, &text.into()))
}

pub(super) fn encode(bytes: &[u8], encoding: &str) -> Result<String, DataError> {
    let text = match encoding.to_ascii_lowercase().as_str() {
        "utf8" => String::from_utf8_lossy(bytes).into_owned(),
        "ascii" => bytes.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '\u{fffd}' }).collect(),
        "base64" => BASE64.encode(bytes),
        "hex" => bytes.iter().map(|byte| format!("{byte:02X}")).collect(),
        _ => return Err(unknown(encoding)),
    };
    check_text(text.len()).map(|()| text)
}

/// From one encoding to another. It takes hexadecimal as `0x1f` and `X'1f'` too, and writes it in lower case.
fn recode(a: &Arguments<'_>) -> Outcome {
    let (text, from, to) = (a.text(0)?, a.text(1)?.to_ascii_lowercase(), a.text(2)?.to_ascii_lowercase());
    let quoted = text.strip_prefix(['x', 'X']).and_then(|rest| rest.strip_prefix('\'')?.strip_suffix('\''));
    let text = match (from.as_str(), text.strip_prefix("0x"), quoted) {
        _ if from == to => return Err(DataError::new("the two encodings must differ")),
        ("hex", Some(digits), _) => "0".repeat(digits.len() % 2) + digits,
        ("hex", _, Some(digits)) => digits.into(),
        // Its decoder passes over whatever is no digit, and over a last digit that makes no byte.
        ("base64", ..) => {
            let digits = text.chars().take_while(|c| *c != '=').filter_map(|c| match c {
                '-' => Some('+'),
                '_' => Some('/'),
                _ => (c.is_ascii_alphanumeric() || c == '+' || c == '/').then_some(c),
            });
            let mut digits = String::from_iter(digits);
            digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
            digits
        }
        _ => text.into(),
    };
    let encoded = encode(&decode(&text, &from)?, &to)?;
    Ok(if to == "hex" { encoded.to_ascii_lowercase() } else { encoded }.into())
}

fn big_endian<const N: usize>(a: &Arguments<'_>) -> Result<[u8; N], DataError> {
    let mut bytes: [u8; N] = a.bytes(0)?.try_into().map_err(|_| expected(&format!("{N} bytes"), &a[0]))?;
    match a.text(1)?.to_ascii_uppercase().as_str() {
        "BIG_ENDIAN" => {}
        "LITTLE_ENDIAN" => bytes.reverse(),
        _ => return Err(expected("'BIG_ENDIAN' or 'LITTLE_ENDIAN'", &a[1])),
    }
    Ok(bytes)
}
