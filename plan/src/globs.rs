//! Sets of names that are given by patterns such as `sales.*`.

use std::fmt;

use glob::Pattern;
use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

const MAX_GLOBS: usize = 100;
const MAX_GLOB_BYTES: usize = 249;

/// The names that match one of these globs as a whole. `*` stands for any characters, and `?` for one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Globs(pub Vec<String>);

impl Globs {
    pub fn covers(&self, name: &str) -> bool {
        self.0.iter().any(|glob| Pattern::new(glob).is_ok_and(|pattern| pattern.matches(name)))
    }

    /// Refuses a glob that no name could match, such as a regular expression or a list.
    pub fn check(&self) -> Result<(), Mistake> {
        let is_valid = |glob: &&String| {
            (1..=MAX_GLOB_BYTES).contains(&glob.len())
                && glob.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*?".contains(c))
                && !glob.contains("**")
        };
        match self.0.iter().find(|glob| !is_valid(glob)) {
            _ if self.0.len() > MAX_GLOBS => {
                Err(Mistake::new(format_args!("the limit is {MAX_GLOBS} globs of a kind")))
            }
            Some(glob) => Err(Mistake::new(format_args!(
                "{:?} is not a glob: write one name, with `*` for any characters and `?` for one",
                &glob[..glob.floor_char_boundary(MAX_GLOB_BYTES)]
            ))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.0.is_empty() { "none".into() } else { self.0.join(", ") })
    }
}
