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
    /// Write a SQL script in place of a topology file
    #[arg(long)]
    sql: bool,
}

impl Init {
    pub fn execute(self) -> Result<()> {
        let schema = rillway_topology::json_schema();
        let (mut files, what) = if self.sql {
            let script = ("orders.sql", include_str!("../../starter/sql/orders.sql"));
            (
                vec![script, ("orders.test.yaml", include_str!("../../starter/sql/orders.test.yaml"))],
                "a script, sample data and a test",
            )
        } else {
            let topology = ("orders.yaml", include_str!("../../starter/orders.yaml"));
            let test = ("orders.test.yaml", include_str!("../../starter/orders.test.yaml"));
            (
                vec![topology, test, ("topology.schema.json", &schema)],
                "a topology, sample data, a test and a schema for editors",
            )
        };
        files.push(("orders.csv", include_str!("../../starter/orders.csv")));
        let (main, files) =
            (files[0].0, Vec::from_iter(files.into_iter().map(|(name, text)| (self.folder.join(name), text))));
        for (path, _) in &files {
            ensure!(!path.exists(), "{} exists, so nothing was written; name another folder", path.display());
        }
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot make {}", self.folder.display()))?;
        for (path, text) in &files {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        output::line(format_args!(
            "Wrote {what}. In {}, try:\n\n  \
             rillway run {main} --input orders=orders.csv --final\n  rillway test orders.test.yaml",
            self.folder.display()
        ))
    }
}
