//! Nexmark's people, auctions and bids: 10,000 events to a second of event time, of about 250 bytes each.

use std::sync::LazyLock;
use std::time::SystemTime;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Bid, Event, EventType, Person};
use serde::Serialize;

use super::script::Topic;

pub const BIDS: Topic = Topic { name: "bids", compacted: false };
pub const EVENTS: Topic = Topic { name: "events", compacted: false };
pub const AUCTION_TABLE: Topic = Topic { name: "auctions", compacted: true };
pub const PEOPLE: Topic = Topic { name: "people", compacted: true };

/// A full hour, and a recent one, or Kafka would delete the peer's windowed changelogs as old.
pub static START: LazyLock<u64> = LazyLock::new(|| {
    const HOUR: u64 = 3_600_000;
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64 / HOUR - 2) * HOUR
});

pub fn all() -> EventGenerator {
    let sizes = NexmarkConfig { avg_person_byte_size: 140, avg_auction_byte_size: 100, ..NexmarkConfig::default() };
    EventGenerator::new(NexmarkConfig { base_time: *START, ..sizes })
}

pub fn bids() -> impl Iterator<Item = Bid> {
    all()
        .with_type_filter(EventType::Bid)
        .filter_map(|event| if let Event::Bid(bid) = event { Some(bid) } else { None })
}

pub fn people() -> impl Iterator<Item = Person> {
    let person = |event| if let Event::Person(person) = event { Some(person) } else { None };
    all().with_type_filter(EventType::Person).filter_map(person)
}

pub fn json(event: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(event).expect("events have only numbers and text")
}
