use std::collections::HashMap;

use super::events::{self, BIDS, json};
use super::script::Script;
use super::{Scale, Workload};
use crate::tally::Tally;

#[derive(Default)]
struct Counts(HashMap<Vec<u8>, u64>);

impl Counts {
    fn add(&mut self, key: impl Into<Vec<u8>>) {
        *self.0.entry(key.into()).or_default() += 1;
    }

    fn tally(self) -> Tally {
        Tally::Table(self.0.into_iter().map(|(key, count)| (key, count.to_be_bytes().into())).collect())
    }
}

/// As Java's windowed serdes write it.
fn windowed(key: &str, times: &[u64]) -> Vec<u8> {
    key.bytes().chain(times.iter().flat_map(|time| time.to_be_bytes())).collect()
}

/// Scattered, since keys in order would flatter any store.
fn account(index: usize) -> String {
    format!("{:08x}", (index as u32).wrapping_mul(0x9e37_79b1))
}

pub fn rekey_count(scale: Scale) -> Workload {
    let (mut script, mut counts) = (Script::default(), Counts::default());
    script.fill(events::bids(), (scale.of(300_000), scale.of(1_000_000)), |script, bid| {
        script.push(BIDS, "", &json(&bid), bid.date_time);
        counts.add(bid.bidder.to_string());
    });
    Workload::new("rekey-count", include_str!("../../topologies/rekey-count.yaml"), script, counts.tally())
}

/// Counts bids of `keys` accounts, each as likely as any other.
pub fn keyed_count(records: usize, keys: usize) -> Workload {
    const TOPOLOGY: &str = "\
sources:
  bids: {stream: $bids}
pipelines:
  counts: {from: bids, steps: [group_by_key, count: {store: counts}], to: {topic: $output, value_format: long}}
";
    let (mut script, mut counts, mut random) = (Script::default(), Counts::default(), fastrand::Rng::with_seed(1));
    script.fill(events::bids().enumerate(), (keys, records), |script, (index, bid)| {
        let key = account(if index < keys { index } else { random.usize(..keys) });
        script.push(BIDS, &key, &json(&bid), bid.date_time);
        counts.add(key);
    });
    Workload::new("keyed-count", TOPOLOGY, script, counts.tally())
}

/// The warm-up gives every account a row, of about 225 bytes with its key: ten times the cache in all.
pub fn large_aggregate(scale: Scale) -> Workload {
    let (accounts, mut random) = (scale.of(750_000), fastrand::Rng::with_seed(1));
    let (mut script, mut totals, mut expected) = (Script::default(), vec![(0, 0); accounts], Tally::table());
    script.fill(events::bids().enumerate(), (accounts, scale.of(200_000)), |script, (index, bid)| {
        let index = if index < accounts { index } else { random.usize(..accounts) };
        let (key, (bids, total)) = (account(index), &mut totals[index]);
        script.push(BIDS, &key, &json(&bid), bid.date_time);
        (*bids, *total) = (*bids + 1, *total + bid.price);
        let row = format!(r#"{{"bids":{bids},"total":{total},"channel":"{}"}}"#, bid.channel);
        expected.add(key.as_bytes(), row.as_bytes());
    });
    let topology = include_str!("../../topologies/large-aggregate.yaml");
    Workload { cache_mib: 16, ..Workload::new("large-aggregate", topology, script, expected) }
}

pub fn hopping_count(scale: Scale) -> Workload {
    const ADVANCE: u64 = 2000;
    let (mut script, mut counts) = (Script::default(), Counts::default());
    script.fill(events::bids(), (scale.of(150_000), scale.of(500_000)), |script, bid| {
        let key = bid.auction.to_string();
        script.push(BIDS, &key, &json(&bid), bid.date_time);
        (0..5).for_each(|back| counts.add(windowed(&key, &[(bid.date_time / ADVANCE - back) * ADVANCE])));
    });
    Workload::new("hopping-count", include_str!("../../topologies/hopping-count.yaml"), script, counts.tally())
}

pub fn sessions(scale: Scale) -> Workload {
    const GAP: u64 = 2000;
    let (mut script, mut expected) = (Script::default(), Tally::table());
    let mut open = HashMap::<usize, (u64, u64, u64)>::new();
    script.fill(events::bids(), (scale.of(100_000), scale.of(400_000)), |script, bid| {
        let (key, now) = (bid.bidder.to_string(), bid.date_time);
        script.push(BIDS, &key, &json(&bid), now);
        let (start, count) = match open.get(&bid.bidder) {
            Some(&(start, end, count)) if now - end <= GAP => {
                expected.add(&windowed(&key, &[end, start]), b"");
                (start, count + 1)
            }
            _ => (now, 1),
        };
        open.insert(bid.bidder, (start, now, count));
        expected.add(&windowed(&key, &[now, start]), &count.to_be_bytes());
    });
    Workload::new("sessions", include_str!("../../topologies/sessions.yaml"), script, expected)
}
