use nexmark::event::Bid;

use super::events::{self, BIDS, json};
use super::script::Script;
use super::{Scale, Workload};
use crate::tally::Tally;

pub fn filter_project(scale: Scale) -> Workload {
    let (mut script, mut expected) = (Script::default(), Tally::stream());
    script.fill(events::bids(), (scale.of(300_000), scale.of(1_200_000)), |script, bid| {
        script.push(BIDS, "", &json(&bid), bid.date_time);
        let (Bid { auction, bidder, price, .. }, cents) = (&bid, bid.price * 91);
        if *price > 10_000 {
            expected.add(b"", format!(r#"{{"auction":{auction},"bidder":{bidder},"cents":{cents}}}"#).as_bytes());
        }
    });
    Workload::new("filter-project", include_str!("../../topologies/filter-project.yaml"), script, expected)
}
