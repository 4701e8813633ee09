//! `completions`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use super::output;

#[derive(Args)]
pub struct Completions {
    /// The shell to write them for
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command: clap::Command) -> Result<()> {
        // A user's own binary has another name.
        let started_as = std::env::args_os().next().map(PathBuf::from);
        let name = started_as.as_ref().and_then(|path| path.file_name()?.to_str()).unwrap_or("rillway");
        // The generator panics if it cannot write, as when a pipe is closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        output::written(stdout().write_all(&script))
    }
}
