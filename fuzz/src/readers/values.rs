//! Keys and values in each format, record lines, and times. The first byte says which.

use fastrand::Rng;
use rillway_record::{
    DataError, FieldNames, Format, Reader as Bytes, RecordLine, Value, WindowKind, json, key, time, write_value,
};

use super::{Outcome, Reader, refusal};
use crate::samples;

#[derive(Clone, Copy)]
enum Form {
    Json,
    Stored,
    Key,
    WindowedKey,
    Plain,
    Line,
    Time,
}

const FORMS: [Form; 10] = {
    use Form::*;
    [Json, Json, Json, Stored, Stored, Key, WindowedKey, Plain, Line, Time]
};
const PLAIN: [Format; 6] = [Format::String, Format::Bytes, Format::Int, Format::Long, Format::Double, Format::Json];

/// The first byte's form, and a number that picks among that form's options.
fn form_of(first: u8) -> (Form, usize) {
    (FORMS[usize::from(first) % FORMS.len()], usize::from(first) / FORMS.len())
}

pub struct Values;

impl Reader for Values {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let (first, value, mut body) = (random.u8(..), samples::value(random, 3), Vec::new());
        let (form, option) = form_of(first);
        match form {
            Form::Json => body = samples::json(random, 4).into(),
            Form::Stored => _ = write_value(&value, &mut body),
            Form::Key => body = key::encode(&value).unwrap_or_default().to_vec(),
            Form::WindowedKey | Form::Plain => _ = PLAIN[option % PLAIN.len()].encode(&value, &mut body),
            Form::Line => {
                let [key, value, header] = [0, 2, 0].map(|depth| samples::json(random, depth));
                let rest = format!(r#""timestamp":{},"window":{{"start":0,"end":1}}"#, samples::integer(random));
                body =
                    format!(r#"{{"topic":"t","key":{key},"value":{value},"headers":{{"h":{header}}},{rest}}}"#).into();
            }
            Form::Time => body = samples::text(random).into(),
        }
        [vec![first], body].concat()
    }

    fn words(&self) -> Vec<Vec<u8>> {
        let words = samples::words(["null true false topic key value window start end timestamp headers base64"]);
        [words, samples::encoded_integers()].concat()
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let (first, body) = input.split_first().ok_or("it is empty")?;
        let (form, option) = form_of(*first);
        let wanted: FieldNames = samples::FIELDS.into_iter().take(option % 4).map(Into::into).collect();
        let text = || str::from_utf8(body).map_err(DataError::new);
        let format = &PLAIN[option % PLAIN.len()];
        let value = match form {
            Form::Json => json::read(body, &wanted).inspect(|value| check_json(body, value)),
            Form::Stored => Bytes(body).value(&wanted),
            Form::Key => key::read(&mut Bytes(body)),
            Form::WindowedKey if option < PLAIN.len() => format.decode_windowed(Some(body), WindowKind::Session),
            Form::WindowedKey => format.decode_windowed(Some(body), WindowKind::Time { size: 1000 }),
            Form::Plain => format.decode(Some(body), &wanted),
            Form::Line => text().and_then(|text| RecordLine::parse(text, 0)?.to_json()).map(Value::from),
            Form::Time if option % 2 == 0 => text().and_then(time::parse_timestamp).map(Value::Timestamp),
            Form::Time => text().and_then(time::parse_duration).map(|it| time::format_duration(it).into()),
        };
        check_value(&value.map_err(refusal)?)
    }
}

fn check_json(text: &[u8], value: &Value) {
    assert!(serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok(), "broken JSON was accepted");
    if let Value::Object(_) = value {
        assert_eq!(json::to_string(value).as_deref().map(str::as_bytes), Ok(text.trim_ascii()), "an object changed");
    }
}

/// Whatever was read can be shown, and is the same after it has been stored or used as a key.
fn check_value(value: &Value) -> Outcome {
    _ = (value.describe(), value.footprint(), time::event_time(value));
    PLAIN.iter().for_each(|format| _ = format.encode(value, &mut Vec::new()));
    let as_key = key::encode(value).map_err(refusal)?;
    assert_eq!(key::read(&mut Bytes(&as_key)).and_then(|key| key::encode(&key)).as_ref(), Ok(&as_key));
    let mut stored = Vec::new();
    write_value(value, &mut stored).map_err(refusal)?;
    let restored = Bytes(&stored).value(&FieldNames::default());
    assert_eq!(restored.and_then(|value| key::encode(&value)), Ok(as_key));
    Ok(())
}
