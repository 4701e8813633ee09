//! The checks, on histories that are broken on purpose.

use std::time::Duration;

use rillway_log::{KafkaConfig, KafkaLog, Log, ProducerOptions, TopicSpec, Transaction};
use rillway_plan::Guarantee::{AtLeastOnce, ExactlyOnce};
use rillway_record::{Offset, Outbox, RawRecord, Route};
use serde_json::{Value, json};

use super::checker::Flaw::{self, Lost, Repeated, Wrong};
use super::checker::History;
use super::checker::Output::{self, Finals, Matches, Totals, Windows};
use super::reader::{open_transactions, places};
use super::stores::{Replica, compare};
use super::workload::Variant;
use crate::harness::brokers;

const TURNS: u64 = 12;

/// Breaks the first row of an output. Gives the flaw under `exactly_once`, and under `at_least_once`.
fn judge(output: Output, cached: bool, damage: impl Fn(&mut Vec<Value>)) -> [Option<Flaw>; 2] {
    let mut history = History::ideal(TURNS);
    damage(history.0.iter_mut().find(|(row, _)| row.0 == output).unwrap().1);
    [ExactlyOnce, AtLeastOnce].map(|guarantee| {
        let flaws = history.check(&History::ideal(TURNS), Variant { guarantee, cached, standbys: 0 });
        flaws.first().map(|(flaw, _)| *flaw)
    })
}

#[test]
fn a_lost_repeated_or_foreign_update_is_found_in_every_output() {
    for (output, cached) in [Matches, Totals, Windows, Finals].into_iter().flat_map(|at| [(at, false), (at, true)]) {
        assert_eq!(judge(output, cached, |_| {}), [None, None]);
        assert_eq!(judge(output, cached, |row| drop(row.pop())), [Some(Lost); 2]);
        assert_eq!(judge(output, cached, Vec::clear), [Some(Lost); 2]);
        assert_eq!(judge(output, cached, |row| row.insert(0, row[0].clone())), [Some(Repeated), None]);
        assert!(judge(output, cached, |row| row.push(Value::Null)).iter().all(Option::is_some));
        let is_cached_table = cached && matches!(output, Totals | Windows);
        assert_eq!(judge(output, cached, |row| drop(row.remove(0))), [Some(Lost).filter(|_| !is_cached_table); 2]);
    }
    assert_eq!(judge(Totals, true, |row| row.swap(3, 4)), [Some(Repeated), None]);
    assert_eq!(judge(Matches, false, |row| row[3]["receipt"] = json!(7)), [Some(Wrong); 2]);
}

#[test]
fn state_that_counted_a_record_twice_or_forgot_one_is_found() {
    assert_eq!(judge(Totals, true, |row| row[11]["count"] = json!(13)), [Some(Wrong); 2]);
    assert_eq!(judge(Totals, true, |row| row[5]["count"] = json!(5)), [Some(Wrong); 2]);
    assert_eq!(judge(Totals, true, |row| row[5]["reached"] = json!(3)), [Some(Wrong); 2]);
    assert_eq!(judge(Windows, true, |row| row[2]["ids"] = json!([0, 24, 24, 48])), [Some(Wrong); 2]);
    assert_eq!(judge(Windows, true, |row| row[2]["ids"] = json!([0, 48])), [Some(Wrong); 2]);
    assert_eq!(judge(Finals, true, |row| row[0]["ids"] = json!([0, 24, 48, 72])), [Some(Wrong); 2]);
}

#[test]
fn results_of_input_that_was_never_written_are_found() {
    for guarantee in [ExactlyOnce, AtLeastOnce] {
        let flaws = History::ideal(11).check(&History::ideal(10), Variant { guarantee, cached: false, standbys: 0 });
        assert!(!flaws.is_empty() && flaws.iter().all(|(flaw, _)| *flaw == Wrong));
    }
}

#[test]
fn a_store_that_differs_from_its_changelog_is_found() {
    let changes = [(b'a', Some(1)), (b'b', Some(1)), (b'a', Some(2)), (b'b', None)].into_iter().zip(0..);
    let changelog: Vec<_> = changes.map(|((key, row), at)| (Offset(at), vec![key], row.map(|row| vec![row]))).collect();
    let replica = |checkpoint, rows: &[(u8, u8)]| Replica {
        worker: "w".into(),
        rows: rows.iter().map(|(key, row)| (vec![*key], vec![*row])).collect(),
        checkpoint: Offset(checkpoint),
    };
    let (owner, standby) = (replica(4, &[(b'a', 2)]), replica(2, &[(b'a', 1), (b'b', 1)]));
    assert_eq!(compare(&changelog, &[owner.clone(), standby.clone()]), Ok(()));
    assert!(compare(&changelog, &[standby]).is_err());
    let (stale, undeleted, uncommitted) = ([(b'a', 1)], [(b'a', 2), (b'b', 1)], [(b'a', 3)]);
    for rows in [&stale[..], &undeleted, &uncommitted, &[]] {
        assert!(compare(&changelog, &[owner.clone(), replica(4, rows)]).is_err(), "{rows:?}");
    }
}

#[test]
fn an_open_transaction_is_found_until_it_is_fenced() {
    let log = KafkaLog::connect(&brokers(), &KafkaConfig::default()).unwrap();
    let name = format!("t{:08x}-open", fastrand::u32(..));
    log.create_topic(&TopicSpec { name: name.clone(), partitions: 1, settings: Default::default() }).unwrap();
    let transaction = Some(Transaction { id: name.clone(), group: name.clone(), timeout: Duration::from_secs(600) });
    let mut producer = log.producer(ProducerOptions { name: name.clone(), transaction, buffer_bytes: 0 }).unwrap();
    let mut records = Outbox::default();
    records.push(&name.as_str().into(), Route::Hash(0), RawRecord::new(None, Some(b"x"), 1));
    producer.send(&records).and_then(|()| producer.flush()).unwrap();

    let places = places([(name.clone(), 1)]);
    assert_eq!(open_transactions(&log, &places, Duration::from_secs(1)), places);
    log.fence(&name).unwrap();
    assert_eq!(open_transactions(&log, &places, Duration::from_secs(120)), []);
    log.delete_topic(&name).unwrap();
}
