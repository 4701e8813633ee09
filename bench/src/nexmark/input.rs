//! Nexmark's events, with its own proportions, sizes and hot keys, in a topic for each kind.
//! Records have no key, so an engine that needs them by key has to move them.

use std::iter;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, EventType, Person};

use crate::broker::PARTITIONS;
use crate::workloads::events::json;
use crate::workloads::script::{Script, Topic};

/// 2025-01-01T07:59:00Z, so that a run passes from one of q14's times of day into another.
const START: u64 = 1_735_718_340_000;
/// Far enough past the last event to close its windows in either engine.
const CLOSING_GAP_MS: u64 = 60_000;

pub const LABELS: Topic = Topic { name: "labels", compacted: true };
pub const LABEL_COUNT: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Nexmark's 10,000 events to a second.
    Usual,
    /// For queries that rank by time, which would leave the order of equal times to chance.
    OnePerMillisecond,
}

/// What a query's results follow from.
#[derive(Default)]
pub struct Events {
    pub people: Vec<Person>,
    pub auctions: Vec<Auction>,
    pub bids: Vec<Bid>,
}

/// The events of these `kinds`, in Nexmark's order. The generator seeds each event with its number.
pub fn generate(kinds: &[EventType], pace: Pace) -> impl Iterator<Item = Event> {
    let config = NexmarkConfig { base_time: START, ..NexmarkConfig::default() };
    let shares = [
        (EventType::Person, config.person_proportion),
        (EventType::Auction, config.auction_proportion),
        (EventType::Bid, config.bid_proportion),
    ];
    let mut generators = shares.map(|(kind, _)| EventGenerator::new(config.clone()).with_type_filter(kind));
    let wanted = shares.iter().enumerate().filter(|(_, (kind, _))| kinds.contains(kind));
    let turns: Vec<_> = wanted.flat_map(|(index, (_, share))| iter::repeat_n(index, *share)).collect();
    let events = turns.into_iter().cycle().filter_map(move |index| generators[index].next());
    events.zip(START..).map(move |(event, time)| if pace == Pace::Usual { event } else { at(event, time) })
}

fn at(event: Event, date_time: u64) -> Event {
    match event {
        Event::Person(person) => Event::Person(Person { date_time, ..person }),
        Event::Auction(auction) => Event::Auction(Auction { date_time, ..auction }),
        Event::Bid(bid) => Event::Bid(Bid { date_time, ..bid }),
    }
}

pub fn push(script: &mut Script, event: &Event) {
    let (name, value) = match event {
        Event::Person(person) => ("people", json(person)),
        Event::Auction(auction) => ("auctions", json(auction)),
        Event::Bid(bid) => ("bids", json(bid)),
    };
    script.push(Topic { name, compacted: false }, "", &value, event.timestamp());
}

pub fn label(key: usize) -> String {
    format!(r#""label-{key}""#)
}

impl Events {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Person(person) => self.people.push(person),
            Event::Auction(auction) => self.auctions.push(auction),
            Event::Bid(bid) => self.bids.push(bid),
        }
    }

    /// A much later event for each partition of each topic. Their own windows never close.
    pub fn closing(&self) -> impl Iterator<Item = Event> {
        let last = [
            self.people.last().cloned().map(Event::Person),
            self.auctions.last().cloned().map(Event::Auction),
            self.bids.last().cloned().map(Event::Bid),
        ];
        let time = last.iter().flatten().map(Event::timestamp).max().unwrap_or(START) + CLOSING_GAP_MS;
        last.into_iter().flatten().flat_map(move |event| iter::repeat_n(at(event, time), PARTITIONS as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kinds_come_as_from_one_generator() {
        let whole = EventGenerator::new(NexmarkConfig { base_time: START, ..NexmarkConfig::default() });
        let without_bids = whole.filter(|event| event.event_type() != EventType::Bid);
        assert!(generate(&[EventType::Person, EventType::Auction], Pace::Usual).take(99).eq(without_bids.take(99)));
    }
}
