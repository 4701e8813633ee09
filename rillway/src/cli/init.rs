//! `init`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::output;

#[derive(Args)]
pub struct Init {
    /// Where to write the files
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<()> {
        let schema = rillway_topology::json_schema();
        let files = [
            ("orders.yaml", include_str!("../../starter/orders.yaml")),
            ("orders.test.yaml", include_str!("../../starter/orders.test.yaml")),
            ("orders.csv", include_str!("../../starter/orders.csv")),
            ("topology.schema.json", &schema),
        ]
        .map(|(name, text)| (self.folder.join(name), text));
        for (path, _) in &files {
            ensure!(!path.exists(), "{} exists, so nothing was written; name another folder", path.display());
        }
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot make {}", self.folder.display()))?;
        for (path, text) in &files {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        output::line(format_args!(
            "Wrote a topology, sample data, a test and a schema for editors. In {}, try:\n\n  \
             rillway run orders.yaml --input orders=orders.csv --final\n  rillway test orders.test.yaml",
            self.folder.display()
        ))
    }
}
