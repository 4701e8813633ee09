//! Walks the fields of a well-formed object without parsing their values. It gives up on whatever
//! is wrong or unusual, and serde_json then has the last word.

use serde::de::IgnoredAny;

/// Hands `visit` each name and the text of its value. After `None`, some may have been visited.
#[inline]
pub(super) fn fields<'a>(object: &'a str, mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
    let bytes = object.as_bytes();
    let mut at = after(bytes, 0, b'{')?;
    loop {
        let name_start = after(bytes, at, b'"')?;
        let name_end = plain_text_end(bytes, name_start)?;
        let start = skip_space(bytes, after(bytes, name_end + 1, b':')?);
        let end = value_end(object, start)?;
        visit(object.get(name_start..name_end)?, object.get(start..end)?);
        at = skip_space(bytes, end) + 1;
        match bytes.get(at - 1)? {
            b',' => {}
            b'}' if at == bytes.len() => return Some(()),
            _ => return None,
        }
    }
}

#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

#[inline(always)]
fn after(bytes: &[u8], at: usize, expected: u8) -> Option<usize> {
    let at = skip_space(bytes, at);
    (*bytes.get(at)? == expected).then_some(at + 1)
}

#[inline(always)]
fn value_end(object: &str, start: usize) -> Option<usize> {
    let bytes = object.as_bytes();
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    match bytes.get(start)? {
        b'"' if let Some(quote) = plain_text_end(bytes, start + 1) => Some(quote + 1),
        b'0'..=b'9' => number_end(bytes, start),
        b'-' => number_end(bytes, start + 1),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        _ => length_of_any(object.get(start..)?).map(|length| start + length),
    }
}

#[inline(never)]
pub(super) fn length_of_any(rest: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

#[inline(always)]
fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let mut end = if *bytes.get(start)? == b'0' { start + 1 } else { digits(start)? };
    if *bytes.get(end)? == b'.' {
        end = digits(end + 1)?;
    }
    if let b'e' | b'E' = bytes.get(end)? {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1)?, b'+' | b'-')))?;
    }
    Some(end)
}

/// The place of the closing quote, if no escape or control character comes first.
#[inline(always)]
fn plain_text_end(bytes: &[u8], start: usize) -> Option<usize> {
    let end = start + plain_length(bytes.get(start..)?);
    (*bytes.get(end)? == b'"').then_some(end)
}

/// How many bytes come before the first that a JSON string must escape. It looks at eight at once.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // A borrow may flag bytes above a true find, but never one below.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, b' ') | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::value::RawValue;

    use super::*;

    const SAMPLE: &str = r#"{"a":0, "long name é":"plain text, long enough","b" : -12.5e+3,"c":[1,{"d":"}"}],"e":"\"\u00e9","f":true,"g":false,"h":null,"i":{},"j":1E9}"#;

    fn skimmed(text: &str) -> Option<BTreeMap<String, &str>> {
        let mut found = BTreeMap::new();
        fields(text, |name, value| _ = found.insert(name.to_owned(), value)).map(|()| found)
    }

    #[test]
    fn whatever_it_accepts_serde_json_reads_the_same() {
        const DAMAGE: &[char] =
            &['"', '\\', ',', ':', '{', '}', '[', ']', ' ', '\n', '\0', '\x1f', '0', '1', '.', 'e', '-', '+', 'é'];
        assert_eq!(skimmed(SAMPLE).map(|found| found.len()), Some(10));
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut characters: Vec<char> = SAMPLE.chars().collect();
            for _ in 0..random.u8(1..3) {
                let at = random.usize(..characters.len());
                let added = random.bool().then(|| DAMAGE[random.usize(..DAMAGE.len())]);
                characters.splice(at..at + random.usize(..2), added);
            }
            let text = String::from_iter(characters);
            let Some(found) = skimmed(&text) else { continue };
            let expected: BTreeMap<String, &RawValue> = serde_json::from_str(&text).expect(&text);
            assert_eq!(found, expected.into_iter().map(|(name, value)| (name, value.get())).collect(), "{text}");
            accepted += 1;
        }
        assert!(accepted > 5000, "{accepted}");
    }

    #[test]
    fn every_byte_that_needs_an_escape_is_found_at_every_place() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
            let mut bytes = [b' '; 19];
            bytes[at] = byte;
            let is_plain = byte >= b' ' && byte != b'"' && byte != b'\\';
            assert_eq!(plain_length(&bytes), if is_plain { 19 } else { at }, "{byte} at {at}");
        }
    }
}
