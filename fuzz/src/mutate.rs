//! Ways to damage bytes and text.

use std::ops::Range;

use fastrand::Rng;

use crate::samples;

/// A little above the limits on a record and on a topology file.
const MAX_BYTES: usize = 1_100_000;

fn part(length: usize, longest: usize, random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=length);
    start..start + random.usize(..=longest.min(length - start))
}

/// Mostly few, sometimes past the limits on nesting, and seldom enough to fill the input.
pub fn repeats(random: &mut Rng) -> usize {
    match random.u16(..500) {
        0 => MAX_BYTES,
        1..10 => random.usize(1000..5000),
        10..150 => random.usize(20..130),
        _ => random.usize(2..5),
    }
}

fn repeat(input: &mut Vec<u8>, part: Range<usize>, times: usize) {
    let times = times.min(MAX_BYTES.saturating_sub(input.len()) / part.len().max(1));
    let copies = input[part.clone()].repeat(times);
    input.splice(part.start..part.start, copies);
}

pub fn bytes(input: &mut Vec<u8>, random: &mut Rng) {
    let (near, far) = (part(input.len(), 8, random), part(input.len(), 64, random));
    let written = match random.u8(..9) {
        0 => return input.truncate(near.start),
        1 => return drop(input.drain(near)),
        2 => return repeat(input, near, repeats(random)),
        3 => input[far].to_vec(),
        4 => {
            let mut varint = Vec::new();
            rillway_record::write_int(samples::integer(random), &mut varint);
            varint
        }
        // A length of many megabytes, and how keys hold an integer.
        5 => vec![0xff, 0xff, 0xff, random.u8(..0x80)],
        6 => rillway_record::key::ordered(samples::integer(random)).into(),
        7 => vec![random.u8(..16)],
        _ => vec![input.get(near.start).map_or(0xff, |byte| byte ^ (1 << random.u8(..8)))],
    };
    let replaced = random.choice([0, 1, written.len(), written.len()]).unwrap_or_default();
    input.splice(near.start..input.len().min(near.start + replaced), written);
}

/// Works on whole words, and puts in those of `words`.
pub fn text(input: &mut Vec<u8>, words: &[String], random: &mut Rng) {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let at = random.usize(..=input.len());
    let start = at - input[..at].iter().rev().take_while(|byte| is_word(byte)).count();
    let word = start..at + input[at..].iter().take_while(|byte| is_word(byte)).count();
    let is_number = input.get(start).is_some_and(u8::is_ascii_digit);
    let digits = start..start + input[word.clone()].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (replaced, written) = match random.u8(..12) {
        0 => return bytes(input, random),
        1 => return repeat(input, start..input.len().min(word.end + random.usize(1..12)), repeats(random)),
        2 => (word, String::new()),
        3 => (at..at, samples::pick(&MARKS, random).into()),
        4 => (word, samples::text(random)),
        5.. if is_number => (digits, samples::integer(random).unsigned_abs().to_string()),
        _ => (word, samples::pick(words, random).into()),
    };
    input.splice(replaced, written.into_bytes());
}

const MARKS: [&str; 30] = [
    "(", ")", "[", "]", "{", "}", ",", ": ", "'", "\"", "\\", "\n", "\r\n", "\t", " ", "-", "- ", "--", "/*", "#",
    "&a ", "*a", "!", "|", ">", "::", ".", "%", "\u{feff}", "\n---\n",
];

/// The distinct words of these texts.
pub fn words_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let words = texts.into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let distinct: std::collections::BTreeSet<&str> = words.filter(|word| !word.is_empty()).collect();
    distinct.into_iter().map(Into::into).collect()
}
