//! A coordinator and one stock worker, with default settings.

use anyhow::Result;

use super::{Engine, Job, Results, Running};
use crate::product::Product;

pub struct Rillway {
    pub product: Product,
    pub threads: u32,
}

impl Engine for Rillway {
    fn name(&self) -> &'static str {
        "rillway"
    }

    fn start<'a>(&self, job: &'a Job<'_>) -> Result<Running<'a>> {
        let serve = |role, flags: &[&str]| self.product.serve(role, flags, &job.folder.join(role), job.folder);
        let coordinator = serve("coordinator", &["--brokers", &job.broker.address])?;
        let (address, threads) = (coordinator.address.to_string(), self.threads.to_string());
        let worker = serve("worker", &["--coordinator", &address, "--threads", &threads])?;
        let topology = job.workload.topology(&job.name, &job.input, &job.output)?;
        self.product
            .submit(&topology, &["--coordinator", &address], job.folder)
            .inspect_err(|_| eprint!("{}{}", coordinator.process.log_tail(), worker.process.log_tail()))?;
        Ok(Running { processes: vec![worker.process, coordinator.process], output: Results::watch(job)? })
    }
}
