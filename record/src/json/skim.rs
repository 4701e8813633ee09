//! Walks the fields of a well-formed object without parsing their values. It gives up on whatever
//! is wrong or unusual, and serde_json then has the last word.

use serde::de::IgnoredAny;
use wide::u8x16;

/// Hands `visit` each name and the text of its value. After `None`, some may have been visited.
#[inline]
pub(super) fn fields<'a>(object: &'a str, mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
    let (bytes, mut stops) = (object.as_bytes(), Stops::of(object.as_bytes()));
    let mut at = after(bytes, 0, b'{')?;
    loop {
        let name_start = after(bytes, at, b'"')?;
        let name_end = stops.closing_quote(name_start)?;
        let start = skip_space(bytes, after(bytes, name_end + 1, b':')?);
        let end = value_end(object, start, &mut stops)?;
        visit(object.get(name_start..name_end)?, object.get(start..end)?);
        at = skip_space(bytes, end) + 1;
        match bytes.get(at - 1)? {
            b',' => {}
            b'}' if at == bytes.len() => return Some(()),
            _ => return None,
        }
    }
}

/// The places of the bytes that a JSON string must escape, as a bit for each byte of one block. So the end of most
/// strings is found with no loop, whose length the processor would have to guess.
struct Stops<'a> {
    bytes: &'a [u8],
    block: usize,
    bits: u64,
}

const BLOCK: usize = u64::BITS as usize;

impl<'a> Stops<'a> {
    #[inline(always)]
    fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, block: 0, bits: stops_in_block(bytes, 0) }
    }

    /// The end of the string whose contents begin at `start`, if no escape or control character comes first.
    #[inline(always)]
    fn closing_quote(&mut self, mut start: usize) -> Option<usize> {
        loop {
            let ahead = self.bits.unbounded_shr((start - self.block).min(BLOCK) as u32);
            if ahead != 0 {
                let stop = start + ahead.trailing_zeros() as usize;
                return (*self.bytes.get(stop)? == b'"').then_some(stop);
            }
            start = start.max(self.block + BLOCK);
            (self.block, self.bits) = (start, stops_in_block(self.bytes, start));
        }
    }
}

/// A bit for each of the 64 bytes from `start` on. Places past the end count as stops.
#[inline(always)]
fn stops_in_block(bytes: &[u8], start: usize) -> u64 {
    let of = |block: &[u8; BLOCK]| {
        block
            .as_chunks()
            .0
            .iter()
            .rev()
            .fold(0, |bits, lanes| bits << 16 | u64::from(escaped(u8x16::from_array(*lanes))))
    };
    let rest = bytes.get(start..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(block), _) => of(block),
        (None, Some(last)) => of(last).unbounded_shr((BLOCK - rest.len()) as u32) | u64::MAX << rest.len(),
        (None, None) => of(&padded(rest)),
    }
}

/// A bit for each byte that a JSON string must escape.
#[inline(always)]
fn escaped(lanes: u8x16) -> u32 {
    let is = |byte| lanes.simd_eq(u8x16::splat(byte));
    (is(b'"') | is(b'\\') | lanes.min(u8x16::splat(0x1f)).simd_eq(lanes)).to_bitmask()
}

#[inline(always)]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut block = [0; N];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

/// How many bytes come before the first for which `stops` gives a bit. It must give one for 0.
#[inline(always)]
fn length_until(bytes: &[u8], stops: impl Fn(u8x16) -> u32) -> usize {
    let (whole, tail) = bytes.as_chunks();
    for (index, lanes) in whole.iter().enumerate() {
        if let found @ 1.. = stops(u8x16::from_array(*lanes)) {
            return 16 * index + found.trailing_zeros() as usize;
        }
    }
    16 * whole.len() + stops(u8x16::from_array(padded(tail))).trailing_zeros() as usize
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
    let at = if bytes.get(at) == Some(&expected) { at } else { skip_space(bytes, at) };
    (*bytes.get(at)? == expected).then_some(at + 1)
}

#[inline(always)]
fn value_end(object: &str, start: usize, stops: &mut Stops<'_>) -> Option<usize> {
    let bytes = object.as_bytes();
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    match bytes.get(start)? {
        b'"' if let Some(quote) = stops.closing_quote(start + 1) => Some(quote + 1),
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
        let count = length_until(bytes.get(from..)?, |lanes| {
            let digit = lanes - u8x16::splat(b'0');
            digit.max(u8x16::splat(10)).simd_eq(digit).to_bitmask()
        });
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

/// How many bytes come before the first that a JSON string must escape.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    // Most text that is written is a field's name, which is too short to be worth a copy into lanes.
    if bytes.len() < 16 {
        return bytes.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count();
    }
    length_until(bytes, escaped)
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
    fn strings_and_numbers_of_every_length_end_where_they_should() {
        for (first, second) in (0..140).flat_map(|first| (1..70).map(move |second| (first, second))) {
            let (text, digits) = (format!("\"{}\"", "x".repeat(first)), "7".repeat(second));
            let object = format!(r#"{{"a":{text},"b":{digits},"c":{text}}}"#);
            assert!(skimmed(&object).unwrap().into_values().eq([&text, &digits, &text]), "{object}");
            assert_eq!(skimmed(&object[..object.len() - 2]), None);
        }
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
