//! `run`: a topology on files.

mod creating_log;
mod inputs;
mod progress;
mod replay;
mod results;
mod runtime;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use rillway_proto::admin::MAX_PARTITIONS;

use super::block_on;
use super::file_flags::FileFlags;
use super::function_flags::FunctionFlags;
use super::parameter_flags::ParameterFlags;
use super::records::Printer;
use super::servers::Resources;
use super::topologies::{Topologies, print_notes};
use crate::files::Source;
use inputs::Inputs;
pub use replay::pipe;
pub use results::report_bad_records;

#[derive(Args)]
pub struct Run {
    /// The topology file
    file: PathBuf,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// A .csv, .tsv, .jsonl, .json or .txt file, perhaps gzipped, for an input topic; `-` is standard input
    #[arg(long, short, value_name = "TOPIC=PATH")]
    input: Vec<String>,
    /// Lets one --input be followed by several values.
    #[arg(hide = true, requires = "input")]
    more_input: Vec<String>,
    /// Record lines to process one at a time, as Kafka Streams' test driver does
    #[arg(long, value_name = "PATH", conflicts_with_all = ["input", "partitions", "FileFlags", "Resources"])]
    records: Option<PathBuf>,
    /// The partition count of every input topic
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_PARTITIONS.into()))]
    partitions: u32,
    /// Print only each key's last value
    #[arg(long = "final")]
    only_final: bool,
    /// Print record lines, even to a terminal
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    functions: FunctionFlags,
}

impl Run {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let found = topologies.find(&self.file, &self.parameters.values()?)?;
        let notes = found.topology.review()?;
        let printer = Printer::new(self.json, self.only_final);
        let functions = self.functions.settings_for(&found.topology);
        if let Some(path) = self.records {
            replay::replay(&found.topology, &functions, &Source(path), printer)?;
            print_notes(&notes);
            return Ok(());
        }
        ensure!(!self.input.is_empty(), "name the files to read with --input TOPIC=PATH, or with --records PATH");
        let given = [self.input, self.more_input].concat();
        let inputs = Inputs::new(&found, &given, &self.files, self.partitions)?;
        block_on(runtime::run(&found, inputs, (&self.resources, &functions), printer)).inspect(|()| print_notes(&notes))
    }
}
