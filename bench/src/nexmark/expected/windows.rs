use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::stateless::passed;
use super::{grouped, instant, stream, table};
use crate::nexmark::input::Events;
use crate::tally::Tally;

/// The size of every window, and the gap between sessions.
const SIZE_MS: u64 = 10_000;
const ADVANCE_MS: u64 = 2_000;

pub fn q5(events: &Events) -> Tally {
    let mut windows: HashMap<u64, HashMap<usize, u64>> = HashMap::new();
    for bid in &events.bids {
        for earlier in 0..SIZE_MS / ADVANCE_MS {
            let start = (bid.date_time / ADVANCE_MS - earlier) * ADVANCE_MS;
            *windows.entry(start).or_default().entry(bid.auction).or_default() += 1;
        }
    }
    table(windows.into_iter().filter_map(|(start, counts)| {
        let (auction, bids) = counts.into_iter().max_by_key(|(auction, bids)| (*bids, Reverse(*auction)))?;
        Some((start.to_string(), json!({ "auction": auction, "bids": bids }).to_string()))
    }))
}

pub fn q7(events: &Events) -> Tally {
    let windows = events.bids.chunk_by(|one, next| one.date_time / SIZE_MS == next.date_time / SIZE_MS);
    let highest = windows.filter_map(|bids| bids.iter().min_by_key(|bid| Reverse(bid.price)));
    stream(highest.map(|bid| format!("{{{}}}", passed(bid))))
}

pub fn q8(events: &Events) -> Tally {
    let opened: HashSet<_> =
        events.auctions.iter().map(|auction| (auction.seller, auction.date_time / SIZE_MS)).collect();
    stream(events.people.iter().filter(|person| opened.contains(&(person.id, person.date_time / SIZE_MS))).map(
        |person| {
            let since = instant(person.date_time / SIZE_MS * SIZE_MS).to_string();
            json!({ "id": person.id, "name": person.name, "since": since }).to_string()
        },
    ))
}

pub fn q11(events: &Events) -> Tally {
    let bidders = grouped(&events.bids, |bid| bid.bidder);
    let sessions =
        bidders.values().flat_map(|bids| bids.chunk_by(|one, next| next.date_time - one.date_time <= SIZE_MS));
    stream(sessions.map(|bids| {
        let [since, till] =
            [bids[0].date_time, bids[bids.len() - 1].date_time + SIZE_MS].map(|time| instant(time).to_string());
        json!({ "bidder": bids[0].bidder, "bids": bids.len(), "since": since, "till": till }).to_string()
    }))
}
