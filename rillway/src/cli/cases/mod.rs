//! `test`: a user's cases, through the test driver.

mod diff;
mod file;
mod literal;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rillway_engine::Driver;
use rillway_record::RecordLine;
use rillway_topology::Topology;

use super::escape::printable;
use super::function_flags::FunctionFlags;
use super::output::{self, counted};
use super::parameter_flags::ParameterFlags;
use super::run::pipe;
use super::topologies::Topologies;
use crate::files::Source;
use file::{Case, CaseFile};

#[derive(Args)]
pub struct Test {
    /// Files of test cases
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// Run only the cases whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    #[command(flatten)]
    functions: FunctionFlags,
}

impl Test {
    pub fn execute(self, topologies: &Topologies) -> Result<()> {
        let parameters = self.parameters.values()?;
        let read = |path: &PathBuf| {
            let source = Source(path.clone());
            let file = CaseFile::read(&source)?;
            let folder = path.parent().unwrap_or(Path::new(""));
            let found =
                topologies.find_from(folder, &file.topology, &parameters).with_context(|| source.to_string())?;
            found.topology.review().with_context(|| source.to_string())?;
            Ok((source, found.topology, file.cases))
        };
        let (mut passed, mut failed) = (0u64, 0u64);
        for (source, topology, cases) in self.files.iter().map(read).collect::<Result<Vec<_>>>()? {
            for case in cases.iter().filter(|case| self.only.as_ref().is_none_or(|only| case.name.contains(only))) {
                let problems = problems(&topology, &self.functions, case)
                    .with_context(|| format!("{source}: line {}", case.line))?;
                let (verdict, count) =
                    if problems.is_empty() { ("ok    ", &mut passed) } else { ("FAILED", &mut failed) };
                *count += 1;
                output::line(format_args!("{verdict}  {source}:{}  {}", case.line, printable(&case.name)))?;
                problems.iter().try_for_each(|problem| output::line(format_args!("        {}", printable(problem))))?;
            }
        }
        ensure!(passed + failed > 0, "no case's name contains the text of --only");
        ensure!(failed == 0, "{failed} of {} failed", counted(passed + failed, "case"));
        output::line(format_args!("{} passed", counted(passed, "case")))
    }
}

/// The lines that say how the case went otherwise than expected.
fn problems(topology: &Topology, functions: &FunctionFlags, case: &Case) -> Result<Vec<String>> {
    let mut topics: Vec<String> = case.input.iter().map(|(_, record)| record.topic.to_string()).collect();
    topics.sort();
    topics.dedup();
    let mut driver =
        Driver::with_functions(&topology.plan_lockstep(&topics, false)?, &functions.settings_for(topology))?;
    let mut output: Vec<RecordLine> = Vec::new();
    let outcome = case.input.iter().try_for_each(|(line, record)| {
        let piped = pipe(&mut driver, record).map_err(|error| (line, format!("{error:#}")));
        output.extend(driver.take_output());
        piped
    });
    let mut problems = Vec::new();
    match (outcome, &case.error) {
        (Ok(()), None) => {}
        (Err((_, error)), Some(expected)) if error.contains(expected) => {}
        (Ok(()), Some(expected)) => {
            problems.push(format!("no record failed, but an error with {expected:?} is expected"))
        }
        (Err((line, error)), expected) => {
            problems.push(format!("the record on line {line} failed: {error}"));
            problems.extend(expected.iter().map(|expected| format!("an error with {expected:?} is expected")));
            return Ok(problems);
        }
    }
    if let Some(expected) = &case.output {
        problems.extend(diff::topics(expected, &output)?);
        for (node, until) in driver.pending()?.into_iter().filter(|_| output.len() < expected.len()) {
            problems.push(format!(
                "`{node}` still holds results; a record with timestamp {until} or later releases the first"
            ));
        }
    }
    for (name, expected) in &case.stores {
        problems.extend(diff::store(name, expected, &driver.store(name)?)?);
    }
    let skipped = driver.figures().skipped;
    if skipped != case.skipped {
        problems.push(format!("`on_error` skipped {}, but `skipped` is {}", counted(skipped, "record"), case.skipped));
    }
    Ok(problems)
}
