//! What a process allows its functions. That comes from its own flags, and never from a plan.

use std::path::PathBuf;
use std::str::FromStr;

use rillway_plan::{AddressPrefix, Allowed, Body, Function};

pub const DEFAULT_PYTHON_MEMORY: u64 = 2 << 30;

/// The default allows nothing.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The interpreter.
    pub python: Option<PathBuf>,
    /// The bytes that each Python process may allocate.
    pub python_memory: u64,
    /// The most processes for each Python function.
    pub processes: usize,
    pub http: Vec<AddressPrefix>,
    pub headers: Vec<HeaderFile>,
}

impl Settings {
    /// For a topology that its own user runs: it may call all that it names, with `python3`.
    pub fn allowing(functions: &[Function]) -> Self {
        let prefix = |function: &Function| match &function.body {
            Body::Http { address } => address.split(['?', '#']).next()?.parse().ok(),
            Body::Python { .. } => None,
        };
        let (python, http) = (Some("python3".into()), functions.iter().filter_map(prefix).collect());
        Self { python, python_memory: DEFAULT_PYTHON_MEMORY, processes: 2, http, headers: Vec::new() }
    }

    pub fn allowed(&self) -> Allowed {
        Allowed { python: self.python.is_some(), http: self.http.clone() }
    }
}

/// A file of `Name: value` lines, to be sent to the addresses under a prefix.
#[derive(Debug, Clone)]
pub struct HeaderFile {
    pub(crate) prefix: AddressPrefix,
    pub(crate) path: PathBuf,
}

impl HeaderFile {
    pub fn check(&self) -> Result<(), String> {
        crate::http::read_headers(&self.path).map(drop)
    }
}

impl FromStr for HeaderFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (prefix, path) = text.split_once('=').ok_or("write it as PREFIX=FILE")?;
        Ok(Self { prefix: prefix.parse()?, path: path.into() })
    }
}
