//! Structured logs, on standard error.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

use super::progress::Notes;

const SERVER_FILTER: &str = "info,openraft=off,actix_server=warn";
/// A command reports its own failure. What remains is `peek`, `print` and the logs of users' own code.
const COMMAND_FILTER: &str = "info,rillway_=off,openraft=off,actix=off";

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// A level, or levels by module, such as `info,rillway_worker=debug`
    #[arg(long, global = true, env = "RILLWAY_LOG", value_name = "FILTER")]
    log: Option<String>,
    /// How log lines are written
    #[arg(long, global = true, env = "RILLWAY_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    pub fn install(&self, serves: bool) -> Result<()> {
        let filter = self.log.as_deref().unwrap_or(if serves { SERVER_FILTER } else { COMMAND_FILTER });
        let filter = EnvFilter::try_new(filter).ok().with_context(|| {
            format!("--log {filter:?} is not a filter such as `debug` or `info,rillway_worker=debug`")
        })?;
        // Reporting a failed write to standard error would be another, and a panic.
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Notes).log_internal_errors(false);
        // A user's binary may have installed a subscriber of its own, which then stays.
        let _ = match self.log_format {
            LogFormat::Text => logs.with_ansi(stderr().is_terminal()).try_init(),
            LogFormat::Json => logs.json().flatten_event(true).try_init(),
        };
        Ok(())
    }
}
