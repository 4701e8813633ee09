//! What is fuzzed. A reader also asserts what must hold of all that it accepts.

mod changelogs;
mod expressions;
mod frames;
mod plans;
mod schemas;
mod scripts;
mod topologies;
mod values;

use anyhow::Result;
use fastrand::Rng;

use crate::samples;

/// The error is the message that refused the input.
pub type Outcome = Result<(), String>;
type Make = fn() -> Result<Box<dyn Reader>>;

pub const READERS: [(&str, Make); 8] = [
    ("values", || Ok(Box::new(values::Values))),
    ("schemas", || Ok(Box::new(schemas::Schemas::new()?))),
    ("expressions", || Ok(Box::new(expressions::Expressions::new()?))),
    ("topologies", || Ok(Box::new(topologies::Topologies::new()?))),
    ("scripts", || Ok(Box::new(scripts::Scripts::new()?))),
    ("plans", || Ok(Box::new(plans::Plans::new()?))),
    ("frames", || Ok(Box::new(frames::Frames::new()?))),
    ("changelogs", || Ok(Box::new(changelogs::Changelogs::new()?))),
];

pub trait Reader {
    /// A valid input, or one that is nearly so.
    fn generate(&self, random: &mut Rng) -> Vec<u8>;

    /// libFuzzer's dictionary: what it puts into inputs whole.
    fn words(&self) -> Vec<Vec<u8>> {
        samples::encoded_integers()
    }

    fn damage(&self, input: &mut Vec<u8>, random: &mut Rng) {
        mutate(input, random);
    }

    fn read(&self, input: &[u8]) -> Outcome;
}

/// One of libFuzzer's mutations. Those grow an input too slowly to reach the limits on size and nesting, so
/// now and then a short part is repeated instead.
fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    let length = input.len();
    if length > 0 && random.u8(..12) == 0 {
        let start = random.usize(..length);
        let part = &input[start..length.min(start + random.usize(1..12))];
        let copies = part.repeat(samples::repeats(random).min(samples::MAX_BYTES / part.len()));
        input.splice(start..start, copies);
    } else {
        // Not `resize`, whose loop would push the reader's comparisons out of libFuzzer's short memory.
        let mut grown = vec![0; 2 * length + 64];
        grown[..length].copy_from_slice(input);
        let room = grown.len();
        let length = libfuzzer_sys::fuzzer_mutate(&mut grown, length, room);
        *input = grown[..length].to_vec();
    }
}

fn refusal(error: impl ToString) -> String {
    error.to_string()
}
