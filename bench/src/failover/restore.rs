//! Has one worker build the state, and then times another that starts on an empty folder.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cluster::{Cluster, Restored};
use super::input::Input;
use super::output::Output;
use super::trial::{Rig, catch_up};
use super::{Engine, name};

/// After a restore, one key in so many is counted again, to show that the state is there.
const SAMPLE_STEP: usize = 251;

#[derive(Serialize)]
pub struct Restore {
    pub engine: Engine,
    pub records: u64,
    pub seconds: f64,
    pub records_per_second: f64,
}

/// `engines` can take over each other's application.
pub fn run(rig: &Rig<'_>, engines: &[Engine], keys: u32) -> Result<Vec<Restore>> {
    rig.trial(&format!("{}-restore", name(engines[0])), (keys, 0), |job, input, output| {
        let mut cluster = job.cluster(engines[0])?;
        cluster.add_worker()?;
        cluster.watch("the tasks to run", |placement| Ok(placement.running))?;
        input.send_all(0..keys)?;
        catch_up(&mut cluster, input, output)?;
        let mut restores = Vec::new();
        for &engine in engines {
            cluster.retire_worker()?;
            if engine != cluster.engine {
                cluster = job.cluster(engine)?;
            }
            restores.push(measure(&mut cluster, keys, input, output).with_context(|| name(engine))?);
        }
        Ok(restores)
    })
}

fn measure(cluster: &mut Cluster<'_>, keys: u32, input: &Input, output: &Output) -> Result<Restore> {
    cluster.add_worker()?;
    cluster.watch("the restore", |placement| Ok(placement.running))?;
    let Restored { records, time } = cluster.driver.restored(&cluster.workers[0])?;
    ensure!(records >= u64::from(keys) && !time.is_zero(), "only {records} records were restored, for {keys} keys");
    input.send_all((0..keys).step_by(SAMPLE_STEP))?;
    catch_up(cluster, input, output)?;
    let seconds = time.as_secs_f64();
    eprintln!("{}, restore: {records} records in {seconds:.2} s", name(cluster.engine));
    Ok(Restore { engine: cluster.engine, records, seconds, records_per_second: (records as f64 / seconds).round() })
}
