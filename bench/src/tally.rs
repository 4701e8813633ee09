//! The final results of an output topic, in a form that is quick to compare.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Result, bail, ensure};

#[derive(Clone)]
pub enum Tally {
    /// Every record counts, in any order.
    Stream { records: u64, hash: u64 },
    /// Only each key's last value counts, since caches leave updates out.
    Table(HashMap<Vec<u8>, Vec<u8>>),
}

impl Tally {
    pub fn stream() -> Self {
        Self::Stream { records: 0, hash: 0 }
    }

    pub fn table() -> Self {
        Self::Table(HashMap::new())
    }

    pub fn emptied(&self) -> Self {
        if matches!(self, Self::Table(_)) { Self::table() } else { Self::stream() }
    }

    /// An empty value is a tombstone.
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        match self {
            Self::Stream { records, hash } => {
                *records += 1;
                *hash = hash.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one((key, value)));
            }
            Self::Table(rows) if value.is_empty() => _ = rows.remove(key),
            Self::Table(rows) => _ = rows.insert(key.into(), value.into()),
        }
    }

    pub fn check_against(&self, expected: &Self) -> Result<()> {
        match (self, expected) {
            (Self::Stream { records, hash }, Self::Stream { records: wanted, hash: wanted_hash }) => {
                ensure!(records == wanted, "{records} records came out, and {wanted} should have");
                ensure!(hash == wanted_hash, "the right number of records came out, but with other contents");
            }
            (Self::Table(rows), Self::Table(wanted)) => {
                if let Some(key) = wanted.keys().chain(rows.keys()).find(|key| rows.get(*key) != wanted.get(*key)) {
                    let show =
                        |row: Option<&Vec<u8>>| row.map_or("absent".into(), |row| row.escape_ascii().to_string());
                    let (found, wanted) = (show(rows.get(key)), show(wanted.get(key)));
                    bail!("the row of `{}` is {found}, and should be {wanted}", key.escape_ascii());
                }
            }
            _ => bail!("a stream cannot be compared with a table"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(empty: &Tally, found: &[(&str, &str)], expected: &[(&str, &str)]) -> bool {
        let of = |records: &[(&str, &str)]| {
            let mut tally = empty.emptied();
            records.iter().for_each(|(key, value)| tally.add(key.as_bytes(), value.as_bytes()));
            tally
        };
        of(found).check_against(&of(expected)).is_ok()
    }

    #[test]
    fn a_stream_may_be_reordered_and_nothing_else() {
        let passes = |found: &[(&str, &str)]| agree(&Tally::stream(), found, &[("a", "1"), ("b", "2")]);
        assert!(passes(&[("b", "2"), ("a", "1")]));
        assert!(!passes(&[("a", "1")]));
        assert!(!passes(&[("a", "1"), ("b", "2"), ("b", "2")]));
        assert!(!passes(&[("a", "2"), ("b", "1")]));
    }

    #[test]
    fn a_table_may_differ_only_in_its_earlier_updates() {
        let passes = |found: &[(&str, &str)]| agree(&Tally::table(), found, &[("a", "2"), ("b", "1")]);
        assert!(passes(&[("a", "1"), ("c", "1"), ("b", "1"), ("c", ""), ("a", "2")]));
        assert!(!passes(&[("a", "2"), ("b", "1"), ("a", "1")]));
        assert!(!passes(&[("a", "2")]));
        assert!(!passes(&[("a", "2"), ("b", "1"), ("c", "1")]));
    }
}
