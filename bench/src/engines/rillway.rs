//! A coordinator and one worker: the stock binary, or one with topologies in Rust.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::{Engine, Job};
use crate::process::Process;
use crate::product::Product;

#[derive(Clone, Copy)]
enum Language {
    Yaml,
    Rust,
    /// With the script that stands for the workload's topology.
    Sql(&'static str),
}

pub struct Rillway {
    product: Product,
    threads: u32,
    language: Language,
    worker_flags: Vec<String>,
    coordinator: Option<SocketAddr>,
    /// The worker comes first.
    processes: Vec<Process>,
}

impl Rillway {
    pub fn stock(product: &Product, threads: u32) -> Self {
        let (worker_flags, coordinator, processes) = Default::default();
        Self { product: product.clone(), threads, language: Language::Yaml, worker_flags, coordinator, processes }
    }

    /// Runs `src/bin/rillway-bench-typed.rs`, which is built beside this program.
    pub fn typed(threads: u32) -> Result<Self> {
        let product = Product::at(&std::env::current_exe()?.with_file_name("rillway-bench-typed"))?;
        Ok(Self { language: Language::Rust, ..Self::stock(&product, threads) })
    }

    pub fn with_script(self, script: &'static str) -> Self {
        Self { language: Language::Sql(script), ..self }
    }

    pub fn with_worker_flags(self, flags: &[String]) -> Self {
        Self { worker_flags: flags.into(), ..self }
    }

    pub fn coordinator(&self) -> Result<SocketAddr> {
        self.coordinator.context("the cluster has not started")
    }

    /// Returns when the tasks run. `topology` is as in a workload.
    pub fn submit(&self, job: &Job<'_>, topology: &str) -> Result<()> {
        let flags = ["--coordinator", &self.coordinator()?.to_string()];
        job.workload.files.iter().try_for_each(|(name, contents)| fs::write(job.folder.join(name), contents))?;
        let settings = [
            ("application", job.name.clone()),
            ("guarantee", if job.workload.exactly_once { "exactly_once" } else { "at_least_once" }.into()),
            ("commit_interval", format!("{}ms", job.workload.commit_interval.as_millis())),
            ("cache", format!("{}MiB", job.workload.cache_mib)),
        ];
        let (settings, body) = match self.language {
            Language::Rust => return self.product.run(&[&["submit", &job.name][..], &flags].concat(), job.folder),
            Language::Yaml => (settings.map(|(name, value)| format!("{name}: {value}\n")), topology),
            Language::Sql(script) => (settings.map(|(name, value)| format!("SET '{name}' = '{value}';\n")), script),
        };
        self.product.submit(&(settings.concat() + &body.replace('$', &job.topic(""))), &flags, job.folder)
    }
}

impl Engine for Rillway {
    fn name(&self) -> &'static str {
        match self.language {
            Language::Yaml => "rillway",
            Language::Rust => "rillway_rust",
            Language::Sql(_) => "rillway_sql",
        }
    }

    fn start(&mut self, job: &Job<'_>) -> Result<()> {
        self.product.variables = vec![("BENCH_WORKLOAD", job.workload.name.into()), ("BENCH_NAME", job.name.clone())];
        let serve = |role, flags: &[&str]| self.product.serve(role, flags, &job.folder.join(role), job.folder);
        let coordinator = serve("coordinator", &["--brokers", &job.broker.address])?;
        let (address, threads) = (coordinator.address.to_string(), self.threads.to_string());
        // A quarter of the budget is for decoded rows, which are what the peer's cache holds.
        let memory = format!("{}MiB", job.workload.cache_mib * 4);
        let usual = ["--coordinator", &address, "--threads", &threads, "--memory", &memory];
        let worker =
            serve("worker", &Vec::from_iter(usual.into_iter().chain(self.worker_flags.iter().map(String::as_str))))?;
        (self.coordinator, self.processes) = (Some(coordinator.address), vec![worker.process, coordinator.process]);
        self.submit(job, &job.workload.topology)
    }

    fn processes(&mut self) -> &mut [Process] {
        &mut self.processes
    }

    /// Only flags let a worker start children.
    fn process_ids(&mut self) -> Vec<u32> {
        let children = self.processes.first().filter(|_| !self.worker_flags.is_empty()).map(Process::children);
        self.processes.iter().map(Process::pid).chain(children.into_iter().flatten()).collect()
    }

    fn stop(&mut self) -> Result<()> {
        self.processes.clear();
        Ok(())
    }
}
