use nexmark::event::Bid;

use super::events::{self, BIDS, json};
use super::script::Script;
use super::{Scale, Workload};
use crate::tally::Tally;

pub fn filter_project(scale: Scale) -> Workload {
    let (script, expected) = bids(scale, |Bid { auction, bidder, price, .. }| {
        let cents = price * 91;
        (*price > 10_000).then(|| format!(r#"{{"auction":{auction},"bidder":{bidder},"cents":{cents}}}"#).into_bytes())
    });
    Workload::new("filter-project", include_str!("../../topologies/filter-project.yaml"), script, expected)
}

/// The same input, for the bare loop.
pub fn copy(scale: Scale) -> Workload {
    let (script, expected) = bids(scale, |bid| Some(json(bid)));
    Workload::new("copy", "", script, expected)
}

fn bids(scale: Scale, result: impl Fn(&Bid) -> Option<Vec<u8>>) -> (Script, Tally) {
    let (mut script, mut expected) = (Script::default(), Tally::stream());
    script.fill(events::bids(), (scale.of(300_000), scale.of(1_200_000)), |script, bid| {
        script.push(BIDS, "", &json(&bid), bid.date_time);
        result(&bid).iter().for_each(|value| expected.add(b"", value));
    });
    (script, expected)
}
