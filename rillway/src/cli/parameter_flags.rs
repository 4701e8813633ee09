//! `--set` and `--set-file`, which give a topology's parameters their values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use rillway_proto::admin::MAX_TOPOLOGY_BYTES;

use crate::files::Source;

#[derive(Args)]
pub struct ParameterFlags {
    /// The value of one of the topology's parameters
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// A YAML or JSON file of such values. Later files, and then --set, override earlier ones
    #[arg(long, value_name = "FILE")]
    set_file: Vec<PathBuf>,
}

impl ParameterFlags {
    pub fn values(&self) -> Result<BTreeMap<String, String>> {
        let mut values = BTreeMap::new();
        for file in self.set_file.iter().cloned().map(Source) {
            let text = file.read_to_string(MAX_TOPOLOGY_BYTES).context("--set-file")?;
            values.extend(rillway_topology::parameter_values(&text, &file.to_string())?);
        }
        values.extend(self.set.iter().cloned());
        Ok(values)
    }
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}
