//! Fuzzes one reader. An input that ends in a new way is kept, and damaged further.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::meter::{self, Measured};
use crate::readers::{Outcome, Reader};

const MAX_KEPT: usize = 5000;
const MAX_KEPT_BYTES: usize = 8 << 10;

/// What one input may cost. Rillway's crates are not optimized here, so the time is generous.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub time: Duration,
}

impl Limits {
    pub const USUAL: Self = Self { bytes: 384 << 20, time: Duration::from_secs(15) };
}

#[derive(Default)]
pub struct Report {
    inputs: u64,
    accepted: u64,
    endings: usize,
    wall_time: Duration,
    processor_time: Duration,
    peak_bytes: usize,
    slowest: Duration,
    /// The file with the shortest input, and its length, for each way of failing.
    pub findings: BTreeMap<String, (PathBuf, usize)>,
}

pub struct Campaign {
    reader: Box<dyn Reader>,
    random: Rng,
    /// The start of its files' paths.
    stem: String,
    limits: Limits,
    kept: Vec<Vec<u8>>,
    endings: HashSet<String>,
}

impl Campaign {
    pub fn new(name: &str, reader: Box<dyn Reader>, seed: u64, folder: &Path, limits: Limits) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let stem = folder.join(format!("{name}-{seed}")).display().to_string();
        Ok(Self { reader, random: Rng::with_seed(seed), stem, limits, kept: Vec::new(), endings: HashSet::new() })
    }

    /// `goes_on` takes the inputs and the time so far.
    pub fn run(&mut self, goes_on: impl Fn(u64, Duration) -> bool) -> Result<Report> {
        // A stack overflow, a hang or a failed allocation ends the process, and leaves this behind.
        let last_path = format!("{}-last", self.stem);
        let last = File::create(&last_path)?;
        let (mut report, began) = (Report::default(), (Instant::now(), meter::thread_time()));
        while goes_on(report.inputs, began.0.elapsed()) {
            let input = self.next_input();
            last.write_all_at(&input, 0).and_then(|()| last.set_len(input.len() as u64))?;
            let measured = meter::measure(|| self.reader.read(&input));
            self.judge(input, measured, &mut report)?;
        }
        fs::remove_file(last_path)?;
        let (wall_time, processor_time) = (began.0.elapsed(), meter::thread_time() - began.1);
        Ok(Report { wall_time, processor_time, endings: self.endings.len(), ..report })
    }

    fn next_input(&mut self) -> Vec<u8> {
        let random = &mut self.random;
        let (mut input, rounds) = match random.choice(&self.kept).filter(|_| random.u8(..3) == 0) {
            Some(kept) => (kept.clone(), random.usize(1..3)),
            None => (self.reader.generate(random), random.usize(..4)),
        };
        (0..rounds).for_each(|_| self.reader.damage(&mut input, random));
        input
    }

    fn judge(&mut self, input: Vec<u8>, measured: Measured<Outcome>, report: &mut Report) -> Result<()> {
        let Measured { outcome, peak_bytes, time } = measured;
        report.inputs += 1;
        (report.peak_bytes, report.slowest) = (report.peak_bytes.max(peak_bytes), report.slowest.max(time));
        let (failure, detail) = match outcome {
            Err(panic) => (format!("a panic at {}", panic.place), panic.message),
            Ok(_) if peak_bytes > self.limits.bytes => ("too much memory".into(), format!("{peak_bytes} bytes")),
            Ok(_) if time > self.limits.time => ("too much time".into(), format!("{time:?}")),
            Ok(outcome) => {
                report.accepted += u64::from(outcome.is_ok());
                let ending = outcome.unwrap_or_else(|refusal| refusal);
                if input.len() <= MAX_KEPT_BYTES && self.kept.len() < MAX_KEPT && self.endings.insert(shape(&ending)) {
                    self.kept.push(input);
                }
                return Ok(());
            }
        };
        let path = PathBuf::from(format!("{}-{}", self.stem, report.findings.len()));
        let (path, shortest) = report.findings.entry(failure.clone()).or_insert_with(|| {
            eprintln!("{}: {failure}: {detail}", path.display());
            (path, usize::MAX)
        });
        if input.len() < *shortest {
            *shortest = input.len();
            fs::write(path, input)?;
        }
        Ok(())
    }
}

/// A message's first line, without what it quotes of the input.
fn shape(message: &str) -> String {
    let unquoted = message.lines().next().unwrap_or_default().split(['`', '"', '(', ')']).step_by(2);
    unquoted.flat_map(str::chars).filter(char::is_ascii_alphabetic).take(80).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, accepted, endings, wall_time, processor_time, peak_bytes, slowest, findings } = self;
        write!(
            f,
            "{inputs} inputs in {wall_time:.0?} ({processor_time:.0?} of CPU), {accepted} accepted, {endings} endings; \
             at most {} MiB and {slowest:.0?} for one; {} findings",
            peak_bytes >> 20,
            findings.len()
        )?;
        findings.iter().try_for_each(|(failure, (path, _))| write!(f, "\n  {}: {failure}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It misbehaves only on inputs that have grown.
    struct Flawed(fn());

    impl Reader for Flawed {
        fn generate(&self, _: &mut Rng) -> Vec<u8> {
            b"fine".into()
        }

        fn read(&self, input: &[u8]) -> Outcome {
            if input.len() > 4 {
                self.0();
            }
            Ok(String::new())
        }
    }

    fn findings(flaw: fn()) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let limits = Limits { bytes: 1 << 20, time: Duration::from_millis(20) };
        let mut campaign = Campaign::new("flawed", Box::new(Flawed(flaw)), 1, folder.path(), limits).unwrap();
        let findings = campaign.run(|inputs, _| inputs < 20).unwrap().findings;
        assert!(findings.values().all(|(path, _)| fs::read(path).unwrap().len() > 4));
        findings.into_keys().collect()
    }

    #[test]
    fn each_kind_of_flaw_is_found() {
        assert_eq!(findings(|| ()), [""; 0]);
        assert!(findings(|| panic!())[0].contains("a panic at fuzz/src/campaign.rs"));
        assert!(findings(|| _ = std::panic::catch_unwind(|| panic!()))[0].contains("a panic"));
        assert_eq!(findings(|| drop(std::hint::black_box(vec![1u8; 2 << 20]))), ["too much memory"]);
        let spin = || {
            let until = meter::thread_time() + Duration::from_millis(21);
            while meter::thread_time() < until {}
        };
        assert_eq!(findings(spin), ["too much time"]);
    }
}
