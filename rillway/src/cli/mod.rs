//! The command line. Results go to standard output; logs, notes and errors to standard error.

mod admin;
mod cases;
mod completions;
mod escape;
mod examples;
mod explain;
mod file_flags;
mod function_flags;
mod init;
mod logs;
mod mermaid;
mod output;
mod parameter_flags;
mod progress;
mod records;
mod registry;
mod run;
mod servers;
mod signals;
mod topologies;
mod wording;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use output::OutputClosed;
use topologies::Topologies;

/// What a shell reports for a program that wrote to a closed pipe.
const OUTPUT_CLOSED: u8 = 141;

/// Kafka Streams' programming model as a standing cluster.
#[derive(Parser)]
#[command(name = "rillway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter topology, with sample data and a test
    Init(init::Init),
    /// Run a topology on files, and print what reaches its sinks
    Run(run::Run),
    /// Run test cases: records in, records and store contents expected
    Test(cases::Test),
    /// Check topology files, offline
    Check(explain::Check),
    /// Show a topology's plan, offline
    Explain(explain::Explain),
    /// Run a whole cluster in one process
    Dev(servers::Dev),
    /// Run a coordinator
    Coordinator(servers::CoordinatorServer),
    /// Run a worker
    Worker(servers::WorkerServer),
    #[command(flatten)]
    Admin(admin::Command),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
}

/// Runs the command that the process was started with.
///
/// The stock binary passes no topologies. A binary that passes its own has every command too: an
/// application's name then stands wherever a topology file does, and its workers run those
/// applications.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     rillway::main([])
/// }
/// ```
pub fn main(topologies: impl IntoIterator<Item = crate::Topology>) -> ExitCode {
    let matches = examples::added_to(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match Topologies::new(topologies).and_then(|topologies| execute(cli, &topologies)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<OutputClosed>() => ExitCode::from(OUTPUT_CLOSED),
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: Cli, topologies: &Topologies) -> Result<()> {
    let serves = matches!(cli.command, Command::Dev(_) | Command::Coordinator(_) | Command::Worker(_));
    cli.logs.install(serves)?;
    match cli.command {
        Command::Init(init) => init.execute(),
        Command::Run(run) => run.execute(topologies),
        Command::Test(test) => test.execute(topologies),
        Command::Check(check) => check.execute(topologies),
        Command::Explain(explain) => explain.execute(topologies),
        Command::Dev(dev) => block_on(dev.serve(topologies)),
        Command::Coordinator(coordinator) => block_on(coordinator.serve()),
        Command::Worker(worker) => block_on(worker.serve(topologies)),
        Command::Admin(command) => block_on(command.execute(topologies)),
        Command::Completions(completions) => completions.execute(Cli::command()),
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    actix::System::new().block_on(work)
}

/// Starts blocking work on a thread that, unlike the runtime's own, never keeps the process from ending.
fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(work()).ok());
    async { outcome.await.context("a background thread stopped unexpectedly")? }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_commands_and_flags_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
