//! `examples/rekey-count.yaml`, on JSON events whose first dash follows the user's name.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use super::{Input, Oracle, Workload};

const TOPOLOGY: &str = include_str!("../../../examples/rekey-count.yaml");

pub struct RekeyCount {
    pub users: u32,
    /// The topology's setting.
    pub optimize: &'static str,
}

pub const AS_WRITTEN: RekeyCount = RekeyCount { users: 10_000, optimize: "all" };

impl Workload for RekeyCount {
    fn name(&self) -> &'static str {
        "rekey-count"
    }

    fn topology(&self, application: &str, input: &str, output: &str) -> Result<String> {
        ensure!(!TOPOLOGY.contains("exactly_once"), "the bare loop is at-least-once, and the example no longer is");
        let application = format!("application: {application}\noptimize: {}", self.optimize);
        let names =
            [("application: rekey-count", application.as_str()), ("input-topic", input), ("output-topic", output)];
        names.into_iter().try_fold(TOPOLOGY.to_owned(), |text, (old, new)| {
            ensure!(text.contains(old), "the example no longer holds `{old}`");
            Ok(text.replace(old, new))
        })
    }

    fn input(&self) -> Box<dyn Input> {
        Box::new(Events {
            users: self.users,
            random: fastrand::Rng::with_seed(1),
            time: 1_700_000_000_000,
            value: Vec::new(),
        })
    }

    fn oracle(&self) -> Box<dyn Oracle> {
        Box::<Counts>::default()
    }
}

struct Events {
    users: u32,
    random: fastrand::Rng,
    time: u64,
    value: Vec<u8>,
}

impl Input for Events {
    fn next_value(&mut self) -> &[u8] {
        let random = &mut self.random;
        self.time += random.u64(0..3);
        self.value.clear();
        write!(
            self.value,
            concat!(
                r#"{{"event":"u{}-{}","time":{},"session":"{:032x}","auction":{},"price":{},"channel":"{}","#,
                r#""url":"https://shop.example.com/items/{}/view?ref={:08x}","country":"{}","agent":"Mozilla/5.0"}}"#,
            ),
            random.u32(..self.users),
            ["login", "view", "bid", "logout"][random.usize(..4)],
            self.time,
            random.u128(..),
            random.u32(..1_000_000),
            random.u32(..10_000_000),
            ["web", "android", "ios", "partner"][random.usize(..4)],
            random.u32(..1_000_000),
            random.u32(..),
            ["US", "DE", "JP", "BR"][random.usize(..4)],
        )
        .expect("a vector takes any write");
        &self.value
    }
}

#[derive(Default)]
struct Counts {
    expected: HashMap<Vec<u8>, u64>,
    latest: HashMap<Vec<u8>, u64>,
    total: u64,
}

impl Oracle for Counts {
    fn expect(&mut self, input: &[u8]) {
        let user = input.split(|byte| *byte == b'-').next().unwrap_or_default();
        *self.expected.entry([b"user-", &user.to_ascii_uppercase()[..]].concat()).or_default() += 1;
    }

    fn observe(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let count = u64::from_be_bytes(value.try_into().ok().context("a count is not 8 bytes long")?);
        let before = match self.latest.get_mut(key) {
            Some(latest) => std::mem::replace(latest, count),
            None => self.latest.insert(key.into(), count).unwrap_or(0),
        };
        self.total = (self.total - before).checked_add(count).context("a count is far too large")?;
        Ok(())
    }

    fn progress(&self) -> u64 {
        self.total
    }

    fn verify(&self) -> Result<()> {
        for key in self.expected.keys().chain(self.latest.keys()) {
            let (expected, found) = (self.expected.get(key), self.latest.get(key));
            if expected != found {
                bail!("the count of `{}` is {found:?}, and should be {expected:?}", String::from_utf8_lossy(key));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_json_of_about_250_bytes_and_the_same_every_time() {
        let (mut input, mut again) = (AS_WRITTEN.input(), AS_WRITTEN.input());
        for _ in 0..1000 {
            let value = input.next_value();
            assert!((225..=265).contains(&value.len()), "{}", value.len());
            assert!(serde_json::from_slice::<serde_json::Value>(value).unwrap().is_object());
            assert_eq!(value, again.next_value());
        }
    }

    #[test]
    fn the_oracle_passes_only_the_right_final_counts() {
        let passes = |output: &[(&str, u64)]| {
            let mut oracle = AS_WRITTEN.oracle();
            ["ada-login", "bob-view-x", "ada-bid"].iter().for_each(|input| oracle.expect(input.as_bytes()));
            output.iter().for_each(|(key, count)| oracle.observe(key.as_bytes(), &count.to_be_bytes()).unwrap());
            oracle.verify().is_ok() && oracle.progress() == 3
        };
        assert!(passes(&[("user-ADA", 1), ("user-BOB", 1), ("user-ADA", 2)]));
        assert!(!passes(&[("user-ADA", 1), ("user-BOB", 2)]));
        assert!(!passes(&[("user-ADA", 2), ("user-EVE", 1)]));
        assert!(!passes(&[("user-ADA", 2), ("user-BOB", 1), ("user-EVE", 0)]));
    }

    #[test]
    fn the_example_takes_a_runs_names() {
        let topology = AS_WRITTEN.topology("app", "app-in", "app-out").unwrap();
        assert!(
            ["application: app\n", "stream: app-in,", "topic: app-out,"].iter().all(|part| topology.contains(part))
        );
    }
}
