//! The application under test, and its load. In each turn, every card makes one payment, which has
//! a receipt and an id of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rillway_log::{Committed, KafkaLog, Log, LogError, ProducerOptions, Transaction};
use rillway_plan::Guarantee;
use rillway_record::{Offset, Outbox, Partition, RawRecord, Route, TopicPartition};
use serde_json::json;

use super::rig::Rig;

pub const CARDS: u64 = 24;
/// How many records a `flat_map` makes of each payment.
pub const COPIES: u64 = 2;
/// How many of the cards have their payments stamped.
pub const STAMPED_CARDS: u64 = 4;
pub const PARTITIONS: u32 = 3;
pub const TURNS_PER_WINDOW: u64 = 5;
const TURN: Duration = Duration::from_millis(100);
const EASY_TURN: Duration = Duration::from_secs(1);

pub fn id(turn: u64, card: u64) -> u64 {
    turn * CARDS + card
}

/// The middle of the turn, so that no record lies on a window's edge.
pub fn event_time(turn: u64) -> i64 {
    1_600_000_000_000 + turn as i64 * 100 + 50
}

pub fn window_start(turn: u64) -> i64 {
    event_time(turn - turn % TURNS_PER_WINDOW) - 50
}

#[derive(Debug, Clone, Copy)]
pub struct Variant {
    pub guarantee: Guarantee,
    /// A cache may leave out all but the last of a table's updates in one commit.
    pub cached: bool,
    pub standbys: u32,
}

/// What differs between the versions of an application.
#[derive(Debug, Clone, Copy)]
pub struct Edition {
    pub number: u32,
    /// What each payment adds to its row of `stamps`. Another stamp needs a rebuild.
    pub stamp: u64,
    /// Those of the stores by account.
    pub partitions: u32,
    /// From this turn on, the first card's payments become dead letters on their way to `stamps`.
    pub fails_from: u64,
}

impl Edition {
    pub const FIRST: Self = Self { number: 0, stamp: 1, partitions: PARTITIONS, fails_from: 0 };
}

impl Variant {
    pub fn application(self) -> &'static str {
        if self.guarantee == Guarantee::ExactlyOnce { "$exactly_once" } else { "$at_least_once" }
    }

    /// `reached` follows the turns only while none is missing, so no repeat can hide a loss.
    ///
    /// Each edition signs records on both sides of the repartition. Every other one has a further
    /// source in front, which renumbers the sub-topologies.
    ///
    /// A row of `stamps` is written once, so only a rebuild or a redrive can put it right.
    pub fn topology(self, Edition { number: edition, stamp, partitions, fails_from }: Edition) -> String {
        let extra = if edition.is_multiple_of(2) { "" } else { "  notes: {stream: $notes}\n" };
        let (name, cache, standbys) = (self.application(), if self.cached { "16MiB" } else { "0" }, self.standbys);
        let guarantee = &name[1..];
        format!(
            "
application: {name}
guarantee: {guarantee}
cache: {cache}
standbys: {standbys}
commit_interval: 200ms
idle_after: 1h
on_error: {{dead_letter: {name}-letters}}
sources:
{extra}  payments: {{stream: $payments}}
  receipts: {{stream: $receipts}}
pipelines:
  matches:
    from: payments
    steps:
      - join:
          with: receipts
          store: pairs
          window: {{before: 10ms, after: 10ms, grace: 1h}}
          value: {{turn: left.turn, payment: left.id, receipt: right.id}}
    to: {name}-matches
  copies:
    from: payments
    steps:
      - flat_map: {{each: range({COPIES}), key: \"concat('copy', item, '-', key)\", value: {{turn: value.turn}}}}
    to: {name}-copies
  by_account:
    from: payments
    steps:
      - select_key: value.account
      - map_values: {{id: value.id, turn: value.turn, before: {edition}}}
      - repartition: {{name: by-account, partitions: {partitions}}}
  totals:
    from: by_account
    steps:
      - group_by_key
      - aggregate:
          store: totals
          init: {{turn: 0, count: 0, reached: -1}}
          add:
            turn: value.turn
            count: acc.count + 1
            reached: CASE WHEN value.turn = acc.reached + 1 THEN value.turn ELSE acc.reached END
    to: {name}-totals
  windows:
    from: by_account
    steps:
      - group_by_key
      - aggregate:
          store: windows
          window: {{tumbling: 500ms}}
          fields: {{turn: last(value.turn), ids: list(value.id)}}
    to: {name}-windows
  finals:
    from: by_account
    steps:
      - group_by_key
      - aggregate:
          store: finals
          window: {{tumbling: 500ms}}
          emit: final
          fields: {{turn: last(value.turn), ids: list(value.id)}}
    to: {name}-finals
  signatures:
    from: by_account
    steps:
      - map_values: {{id: value.id, before: value.before, after: {edition}}}
    to: {name}-signatures
  stamps:
    from: by_account
    steps:
      - filter: value.id % {CARDS} < {STAMPED_CARDS}
      - filter: value.id % {CARDS} > 0 OR value.turn < {fails_from} OR CAST(concat('?', value.id) AS BIGINT) > 0
      - group_by: concat('payment-', value.id)
      - aggregate: {{store: stamps, repartition: {{partitions: 1}}, init: 0, add: acc + {stamp}}}
    to: {name}-stamps
"
        )
    }
}

/// Writes a turn in each transaction, so that it knows exactly what it wrote, whatever befalls the brokers.
pub struct Load {
    turns: Arc<AtomicU64>,
    /// Turns come less often.
    pub is_eased: Arc<AtomicBool>,
    stop: Sender<()>,
    writer: JoinHandle<()>,
}

impl Load {
    pub fn start(rig: &Rig) -> Self {
        let topics = ["$payments", "$receipts"].map(|topic| Arc::<str>::from(rig.name(topic)));
        let (log, name, turns, (stop, stopped)) =
            (rig.log.clone(), rig.name("$load"), Arc::<AtomicU64>::default(), mpsc::channel());
        let is_eased = Arc::<AtomicBool>::default();
        let (written, eased) = (turns.clone(), is_eased.clone());
        let writer = thread::spawn(move || {
            let pause = || if eased.load(SeqCst) { EASY_TURN } else { TURN };
            let goes_on = || stopped.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout);
            let mut tries_after_the_stop = 0;
            while let Err(error) = write(&log, &name, &topics, &written, &goes_on) {
                eprintln!("the load starts again: {error}");
                tries_after_the_stop += u32::from(!goes_on());
                assert!(tries_after_the_stop < 3, "cannot tell how much load was written: {error}");
            }
        });
        Self { turns, is_eased, stop, writer }
    }

    /// How many are committed.
    pub fn turns(&self) -> u64 {
        self.turns.load(SeqCst)
    }

    pub fn stop(self) -> u64 {
        drop(self.stop);
        self.writer.join().unwrap();
        self.turns.load(SeqCst)
    }
}

fn write(
    log: &KafkaLog,
    name: &str,
    topics: &[Arc<str>],
    turns: &AtomicU64,
    goes_on: &dyn Fn() -> bool,
) -> Result<(), LogError> {
    let transaction = Some(Transaction { id: name.into(), group: name.into(), timeout: Duration::from_secs(30) });
    let mut producer = log.producer(ProducerOptions { name: name.into(), transaction, buffer_bytes: 0 })?;
    // The count of turns is kept as if it were an offset.
    let counter = TopicPartition::new(topics[0].clone(), Partition(0));
    let known = log.committed(name, std::slice::from_ref(&counter))?.remove(0);
    let known = known.map_or(0, |known| known.offset.0 as u64);
    if known < turns.load(SeqCst) {
        thread::sleep(Duration::from_secs(1));
        return Err(LogError::Unavailable("the brokers have forgotten its count of turns".into()));
    }
    turns.store(known, SeqCst);
    while goes_on() {
        let (turn, mut records) = (turns.load(SeqCst), Outbox::default());
        for card in 0..CARDS {
            let key = format!("card-{card}");
            let value = json!({"id": id(turn, card), "turn": turn, "account": format!("account-{card}")}).to_string();
            let record = RawRecord::new(Some(key.as_bytes()), Some(value.as_bytes()), event_time(turn));
            topics.iter().for_each(|topic| records.push(topic, Route::by_key(record.key, 0), record));
        }
        producer.send(&records)?;
        producer
            .commit(&[(counter.clone(), Committed { offset: Offset(turn as i64 + 1), metadata: String::new() })])?;
        turns.store(turn + 1, SeqCst);
    }
    Ok(())
}
