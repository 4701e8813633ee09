use std::cmp::Reverse;
use std::collections::HashMap;

use nexmark::event::{Auction, Bid, Person};
use serde_json::json;

use super::{grouped, stream, table};
use crate::nexmark::input::{Events, LABEL_COUNT, label};
use crate::tally::Tally;

const CATEGORY: usize = 10;

pub fn q3(events: &Events) -> Tally {
    let locals = events.people.iter().filter(|person| ["or", "id", "ca"].contains(&person.state.as_str()));
    let locals: HashMap<_, _> = locals.map(|person| (person.id, person)).collect();
    stream(events.auctions.iter().filter(|auction| auction.category == CATEGORY).filter_map(|auction| {
        let Person { name, city, state, .. } = locals.get(&auction.seller)?;
        Some(json!({ "name": name, "city": city, "state": state, "id": auction.id }).to_string())
    }))
}

/// Each auction that got a bid while it was open, with the first of its highest.
fn winners(events: &Events) -> impl Iterator<Item = (&Auction, &Bid)> {
    let bids = grouped(&events.bids, |bid| bid.auction);
    events.auctions.iter().filter_map(move |auction| {
        let valid =
            bids.get(&auction.id)?.iter().filter(|bid| (auction.date_time..=auction.expires).contains(&bid.date_time));
        Some((auction, *valid.min_by_key(|bid| Reverse(bid.price))?))
    })
}

pub fn q4(events: &Events) -> Tally {
    table(grouped(winners(events), |(auction, _)| auction.category).into_iter().map(|(category, won)| {
        let average = won.iter().map(|(_, bid)| bid.price).sum::<usize>() / won.len();
        (category.to_string(), json!({ "average": average }).to_string())
    }))
}

pub fn q9(events: &Events) -> Tally {
    table(winners(events).map(|(auction, bid)| {
        let row = json!({
            "item_name": auction.item_name, "description": auction.description, "initial_bid": auction.initial_bid,
            "reserve": auction.reserve, "date_time": auction.date_time, "expires": auction.expires,
            "seller": auction.seller, "category": auction.category, "extra": auction.extra,
            "bidder": bid.bidder, "price": bid.price, "bid_time": bid.date_time, "bid_extra": bid.extra,
        });
        (auction.id.to_string(), row.to_string())
    }))
}

pub fn q13(events: &Events) -> Tally {
    stream(events.bids.iter().map(|Bid { auction, bidder, price, date_time, .. }| {
        let label = label(auction % LABEL_COUNT);
        format!(r#"{{"auction":{auction},"bidder":{bidder},"price":{price},"date_time":{date_time},"label":{label}}}"#)
    }))
}

pub fn q20(events: &Events) -> Tally {
    let chosen = events.auctions.iter().filter(|auction| auction.category == CATEGORY);
    let chosen: HashMap<_, _> = chosen.map(|auction| (auction.id, auction)).collect();
    stream(events.bids.iter().filter_map(|bid| {
        let auction = chosen.get(&bid.auction)?;
        let row = json!({
            "auction": bid.auction, "bidder": bid.bidder, "price": bid.price, "channel": bid.channel, "url": bid.url,
            "date_time": bid.date_time, "extra": bid.extra,
            "item_name": auction.item_name, "description": auction.description, "initial_bid": auction.initial_bid,
            "reserve": auction.reserve, "auction_time": auction.date_time, "expires": auction.expires,
            "seller": auction.seller, "category": auction.category, "auction_extra": auction.extra,
        });
        Some(row.to_string())
    }))
}
