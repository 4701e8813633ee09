//! Checks that an envelope still reads as it did when its version was first written.
//!
//! `fixtures/envelopes/NAME.VERSION.bytes` has samples in base64, one a line, and never changes.
//! `NAME.VERSION.txt` has what each reads as. A file that is missing is written, and the check fails.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use rillway_record::envelope::{EnvelopeError, NEWEST, Versioned, open, seal_preferring};

use crate::invent::invent;

const CANDIDATES: usize = 3000;

/// Gives the files that it had to write. Panics if a sample reads otherwise than it did.
pub fn check<T: Versioned + Debug>(name: &str) -> Vec<String> {
    // Making values up also finds a type that can nest without a limit.
    (0..200).for_each(|seed| _ = invent::<T>(&mut Rng::with_seed(seed)));
    check_from::<T>(name, 1, varied_samples::<T>, |shown| shown)
}

/// `make` gives a version's samples, and `shorten` what is kept of how one prints.
fn check_from<T: Versioned + Debug>(
    name: &str,
    first_version: u8,
    make: fn(u8) -> Vec<Vec<u8>>,
    shorten: fn(String) -> String,
) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/envelopes");
    let mut written = Vec::new();
    let mut kept = |file: String, fresh: &dyn Fn() -> String| {
        fs::read_to_string(folder.join(&file)).unwrap_or_else(|_| {
            let contents = fresh();
            fs::write(folder.join(&file), &contents).expect("the fixtures' folder can be written");
            written.push(file);
            contents
        })
    };
    for version in first_version..=NEWEST {
        let samples = kept(format!("{name}.{version}.bytes"), &|| {
            make(version).iter().map(|sample| BASE64_STANDARD.encode(sample) + "\n").collect()
        });
        let read = |line| shorten(read::<T>(&BASE64_STANDARD.decode(line).expect("a sample is in base64"))) + "\n";
        let found: String = samples.lines().map(read).collect();
        let expected = kept(format!("{name}.{version}.txt"), &|| found.clone());
        assert!(!found.is_empty() && found.lines().count() == expected.lines().count(), "{name} has lost samples");
        for (found, expected) in found.lines().zip(expected.lines()) {
            assert_eq!(found, expected, "{name}, version {version}, no longer reads as it did");
        }
    }
    written
}

fn read<T: Versioned + Debug>(sample: &[u8]) -> String {
    let contents = open::<T>(sample).unwrap_or_else(|error| panic!("a released sample no longer opens: {error}"));
    assert_eq!(
        seal_preferring(&contents, sample[0]).ok().as_deref(),
        Some(sample),
        "{} is written otherwise than it was",
        T::NAME
    );
    let later = [&[NEWEST + 1], &sample[1..]].concat();
    assert!(matches!(open::<T>(&later), Err(EnvelopeError::UnknownVersion { .. })));
    format!("{contents:?}")
}

/// Short samples that together show every field and variant that was made up.
fn varied_samples<T: Versioned + Debug>(version: u8) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(1);
    let mut candidates: Vec<_> = (0..CANDIDATES)
        .filter_map(|_| invent::<T>(&mut random))
        .filter_map(|contents| Some((names_in(&format!("{contents:?}")), seal_preferring(&contents, version).ok()?)))
        .filter(|(_, sample)| sample[0] == version)
        .collect();
    let mut chosen = Vec::new();
    let gain = |(names, sample): &(BTreeSet<String>, Vec<u8>)| names.len() * 100_000 / (sample.len() + 100);
    while let Some((shown, sample)) = candidates.iter().max_by_key(|candidate| gain(candidate)).cloned() {
        chosen.push(sample);
        candidates.iter_mut().for_each(|(names, _)| names.retain(|name| !shown.contains(name)));
        candidates.retain(|(names, _)| !names.is_empty());
    }
    chosen
}

/// Each variant or struct with the field that holds it, since two enums may share a variant's name.
fn names_in(shown: &str) -> BTreeSet<String> {
    let (mut names, mut field) = (BTreeSet::new(), "");
    for word in shown.split(|letter: char| !letter.is_ascii_alphabetic() && !matches!(letter, '_' | ':')) {
        match word.strip_suffix(':') {
            Some(name) => field = name,
            None if word.starts_with(char::is_uppercase) => _ = names.insert(format!("{field}: {word}")),
            None => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{self, LonePlan};

    fn real_plans(version: u8) -> Vec<Vec<u8>> {
        let mut files = ["fixtures/folders", "examples"].map(|folder| samples::files(folder, "yaml").unwrap()).concat();
        // A topology with Python functions cannot be read without its other files.
        files.retain(|file| file.contains("application:") && !file.contains("python:"));
        let plans = samples::plans(&files).unwrap().into_iter();
        plans.map(|plan| seal_preferring(&LonePlan::from(plan), version).unwrap()).collect()
    }

    /// Most of a plan's fields are off or empty. One that ceases to be shows all the same.
    fn without_empty_fields(shown: String) -> String {
        let is_empty = |part: &str| {
            let (name, value) = part.split_once(": ").unwrap_or_default();
            !name.contains(' ') && ["false", "None", "[]", "0"].contains(&value)
        };
        shown.split(", ").filter(|part| !is_empty(part)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn real_plans_read_as_they_did() {
        let written = check_from::<LonePlan>("plans", 2, real_plans, without_empty_fields);
        assert!(written.is_empty(), "these fixtures were missing, and are now written: {written:?}");
    }
}
