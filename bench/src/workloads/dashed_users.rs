//! `examples/rekey-count.yaml`, on JSON events whose first dash follows the user's name.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::events::{self, json};
use super::script::{Script, Topic};
use super::{Scale, Workload};
use crate::tally::Tally;

const EXAMPLE: &str = include_str!("../../../examples/rekey-count.yaml");
const INPUT: Topic = Topic { name: "input-topic", compacted: false };

pub fn dashed_users(scale: Scale, users: u32, optimize: &str) -> Result<Workload> {
    let (_, rest) = EXAMPLE.split_once("application: rekey-count\n").context("the example has another name")?;
    let rest = rest.replace(INPUT.name, "$input-topic").replace("output-topic", "$output");
    let (mut script, mut counts, mut random) = (Script::default(), HashMap::new(), fastrand::Rng::with_seed(1));
    script.fill(events::bids(), (scale.of(20_000), scale.of(1_000_000)), |script, bid| {
        let user = format!(r#"{{"event":"u{}"#, random.u32(..users));
        script.push(INPUT, "", &[user.as_bytes(), br#"-bid","#, &json(&bid)[1..]].concat(), bid.date_time);
        *counts.entry(format!("user-{}", user.to_uppercase())).or_insert(0u64) += 1;
    });
    let expected = counts.into_iter().map(|(user, count)| (user.into(), count.to_be_bytes().into()));
    let topology = format!("optimize: {optimize}\n{rest}");
    Ok(Workload::new("dashed-users", &topology, script, Tally::Table(expected.collect())))
}
