use std::collections::HashMap;

use nexmark::event::{Auction, Event, EventType, Person};

use super::events::{self, AUCTION_TABLE, BIDS, EVENTS, PEOPLE, START, json};
use super::script::Script;
use super::{Scale, Workload};
use crate::tally::Tally;

/// The table is loaded first, so that every bid finds the same row in any engine.
pub fn stream_table(scale: Scale) -> Workload {
    let (sizes, mut script, mut expected) =
        ((scale.of(300_000), scale.of(900_000)), Script::default(), Tally::stream());
    let people: HashMap<_, _> = events::people().take((sizes.0 + sizes.1) / 40 + 100).map(|it| (it.id, it)).collect();
    people.values().for_each(|person| script.push(PEOPLE, &person.id.to_string(), &json(person), *START));
    script.end_warm_up();
    script.fill(events::bids(), sizes, |script, bid| {
        let (key, Person { name, city, .. }) = (bid.bidder.to_string(), &people[&bid.bidder]);
        script.push(BIDS, &key, &json(&bid), bid.date_time);
        let joined = format!(r#"{{"auction":{},"price":{},"name":"{name}","city":"{city}"}}"#, bid.auction, bid.price);
        expected.add(key.as_bytes(), joined.as_bytes());
    });
    Workload::new("stream-table-join", include_str!("../../topologies/stream-table-join.yaml"), script, expected)
}

/// Both kinds of event share a topic. Of two topics, one is seen first, and Kafka Streams then reads
/// so far ahead in it that pairs expire.
pub fn stream_stream(scale: Scale) -> Workload {
    let (mut script, mut auctions, mut bids) = (Script::default(), HashMap::new(), Vec::new());
    let events = events::all().filter(|event| event.event_type() != EventType::Person);
    script.fill(events, (scale.of(150_000), scale.of(300_000)), |script, event| match event {
        Event::Auction(auction) => {
            script.push(EVENTS, &auction.id.to_string(), &json(&auction), auction.date_time);
            auctions.insert(auction.id, auction);
        }
        Event::Bid(bid) => {
            script.push(EVENTS, &bid.auction.to_string(), &json(&bid), bid.date_time);
            bids.push((bid.auction, bid.bidder, bid.price, bid.date_time));
        }
        Event::Person(_) => {}
    });
    let mut expected = Tally::stream();
    for (id, bidder, price, time) in bids {
        if let Some(Auction { item_name, reserve, date_time, .. }) = auctions.get(&id)
            && (date_time - 1000..=date_time + 5000).contains(&time)
        {
            let joined = format!(r#"{{"item":"{item_name}","reserve":{reserve},"bidder":{bidder},"price":{price}}}"#);
            expected.add(id.to_string().as_bytes(), joined.as_bytes());
        }
    }
    Workload::new("stream-stream-join", include_str!("../../topologies/stream-stream-join.yaml"), script, expected)
}

/// Both tables grow throughout, by three auctions for each person.
pub fn foreign_key(scale: Scale) -> Workload {
    let (mut script, mut people, mut auctions) = (Script::default(), HashMap::new(), Vec::new());
    let mut new_auctions = events::all().with_type_filter(EventType::Auction);
    let events = events::people().flat_map(|person| {
        [Some(Event::Person(person)), new_auctions.next(), new_auctions.next(), new_auctions.next()]
    });
    script.fill(events.flatten(), (scale.of(100_000), scale.of(200_000)), |script, event| match event {
        Event::Person(person) => {
            script.push(PEOPLE, &person.id.to_string(), &json(&person), person.date_time);
            people.insert(person.id, person);
        }
        Event::Auction(auction) => {
            script.push(AUCTION_TABLE, &auction.id.to_string(), &json(&auction), auction.date_time);
            auctions.push(auction);
        }
        Event::Bid(_) => {}
    });
    let mut expected = Tally::table();
    for Auction { id, item_name, reserve, seller, .. } in auctions {
        if let Some(Person { name, city, .. }) = people.get(&seller) {
            let joined = format!(r#"{{"item":"{item_name}","reserve":{reserve},"name":"{name}","city":"{city}"}}"#);
            expected.add(id.to_string().as_bytes(), joined.as_bytes());
        }
    }
    Workload::new("foreign-key-join", include_str!("../../topologies/foreign-key-join.yaml"), script, expected)
}
