//! The flags that say which of a topology's own functions may be called, and how.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::Args;
use rillway_functions::{DEFAULT_PYTHON_MEMORY, HeaderFile, Settings};
use rillway_plan::AddressPrefix;
use rillway_topology::Topology;

const LEAST_PYTHON_MEMORY: ByteSize = ByteSize::mib(32);

/// For a command that runs its user's own topology.
#[derive(Args)]
#[command(next_help_heading = "Functions")]
pub struct FunctionFlags {
    /// The interpreter for Python functions. On a server it lets whoever may submit run code as the server's user
    /// [default: none on a server, and otherwise python3]
    #[arg(long, env = "RILLWAY_PYTHON", value_name = "INTERPRETER")]
    python: Option<PathBuf>,
    /// What each Python process may allocate [default: 2GiB]
    #[arg(long, env = "RILLWAY_PYTHON_MEMORY", value_name = "SIZE", value_parser = memory)]
    python_memory: Option<u64>,
    /// A file of `Name: value` lines to send to the services under PREFIX
    #[arg(long, env = "RILLWAY_HTTP_HEADERS", value_name = "PREFIX=FILE", value_delimiter = ',')]
    http_headers: Vec<HeaderFile>,
}

/// For a server, which calls only what it is told to.
#[derive(Args)]
#[command(next_help_heading = "Functions")]
pub struct ServerFunctionFlags {
    /// Lets functions call the services under this address
    #[arg(long, env = "RILLWAY_ALLOW_HTTP", value_name = "PREFIX", value_delimiter = ',')]
    allow_http: Vec<AddressPrefix>,
    #[command(flatten)]
    common: FunctionFlags,
}

fn memory(text: &str) -> Result<u64> {
    let size: ByteSize = text.parse().map_err(|_| anyhow!("write a size such as 512MiB or 2GiB"))?;
    ensure!(size >= LEAST_PYTHON_MEMORY, "Python needs at least {LEAST_PYTHON_MEMORY}");
    Ok(size.as_u64())
}

impl FunctionFlags {
    /// Allows all that the topology declares.
    pub fn settings_for(&self, topology: &Topology) -> Settings {
        self.over(Settings::allowing(&topology.logical().graph.functions))
    }

    fn over(&self, base: Settings) -> Settings {
        let (python, python_memory) = (self.python.clone().or(base.python), self.python_memory);
        let python_memory = python_memory.unwrap_or(DEFAULT_PYTHON_MEMORY);
        Settings { python, python_memory, headers: self.http_headers.clone(), ..base }
    }
}

impl ServerFunctionFlags {
    /// For a worker with so many threads. A bad interpreter or file would otherwise only show with the first call.
    pub fn settings(&self, threads: usize) -> Result<Settings> {
        if let Some(python) = &self.common.python {
            rillway_functions::check_interpreter(python).with_context(|| format!("--python {}", python.display()))?;
        }
        self.common
            .http_headers
            .iter()
            .try_for_each(HeaderFile::check)
            .map_err(|why| anyhow!("--http-headers: {why}"))?;
        Ok(self.common.over(Settings {
            http: self.allow_http.clone(),
            processes: threads.max(2),
            ..Settings::default()
        }))
    }
}
