//! JSON in and out. Objects keep their text, so what a topology leaves alone is written unchanged.

mod read;
mod skim;
mod write;

pub use read::{parse, parse_first, read, read_in, scan, scanned, text};
pub(crate) use read::{read_entries, read_every_entry, read_field, read_key};
pub use write::{compact, to_string, write};
