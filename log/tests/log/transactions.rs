use rillway_log::*;
use rillway_record::Offset;

use crate::fixture::*;

crate::contract!(
    records_and_offsets_appear_together_at_the_commit,
    reading_to_the_end_finds_every_commit_that_has_returned,
    a_fenced_producer_commits_nothing_ever,
    an_idle_producer_is_fenced_too,
    a_producer_goes_on_after_resting_unless_it_was_fenced_meanwhile,
    a_new_producer_fences_the_last_one_of_its_id,
    an_open_transaction_holds_back_later_ones_until_it_aborts,
    a_dropped_producer_commits_nothing,
    a_transaction_with_an_error_cannot_commit,
    groups_are_separate_and_can_be_forgotten,
    only_a_transactional_producer_commits,
);

fn records_and_offsets_appear_together_at_the_commit(f: &Fixture) {
    let (input, first, second) = (f.place("in"), f.place("first"), f.place("second"));
    let mut producer = f.transactional("p");
    producer.send(&outbox(&first, &["a", "b"])).unwrap();
    producer.send(&outbox(&second, &["c"])).unwrap();
    producer.flush().unwrap();
    assert_eq!(
        [&first, &second, &input].map(|place| producer.written(place)),
        [Some(Offset(2)), Some(Offset(1)), None]
    );
    assert_eq!(f.bounds(&first).end, Offset(2));
    let mut reader = f.reader(&first, 0);
    let early = reader.until_end();
    assert_eq!((early.records.len(), early.position), (0, Offset(0)));
    assert_eq!(f.committed(&input), None);

    let offsets = progress(&input, 42, "time=é");
    producer.commit(&offsets).unwrap();
    assert_eq!(f.committed(&input), Some(offsets[0].1.clone()));
    assert_eq!(texts(&reader.until(|fetched| fetched.position >= Offset(2)).unwrap().records), ["a", "b"]);
    assert_eq!(texts(&f.read_all(&second)), ["c"]);
}

fn reading_to_the_end_finds_every_commit_that_has_returned(f: &Fixture) {
    let (input, changelog) = (f.place("in"), f.place("changelog"));
    let (mut producer, mut reader) = (f.transactional("p"), f.reader(&changelog, 0));
    for round in 0..20 {
        producer.send(&outbox(&changelog, &[&round.to_string()])).unwrap();
        producer.commit(&progress(&input, round, "")).unwrap();
        let end = f.bounds(&changelog).end;
        assert_eq!(f.committed(&input).unwrap().offset, Offset(round));
        let read = reader.until(|fetched| fetched.position >= end).unwrap().records;
        assert_eq!(texts(&read), [round.to_string()]);
        assert_eq!(producer.written(&changelog), Some(read.get(0).0.next()));
    }
    producer.commit(&[]).unwrap();
    producer.commit(&progress(&input, 99, "")).unwrap();
    assert_eq!(f.committed(&input).unwrap().offset, Offset(99));
}

#[track_caller]
fn assert_fenced(outcome: Result<(), LogError>) {
    assert!(matches!(outcome, Err(LogError::Fenced(_))), "{outcome:?}");
}

fn a_fenced_producer_commits_nothing_ever(f: &Fixture) {
    let (input, output) = (f.place("in"), f.place("out"));
    let mut zombie = f.transactional("p");
    zombie.send(&outbox(&output, &["committed"])).unwrap();
    zombie.commit(&progress(&input, 1, "")).unwrap();
    zombie.send(&outbox(&output, &["aborted"])).unwrap();
    zombie.flush().unwrap();
    f.log.fence(&f.name("p")).unwrap();
    assert_fenced(zombie.commit(&progress(&input, 2, "")));
    assert_fenced(zombie.send(&outbox(&output, &["revived"])));
    assert_fenced(zombie.commit(&[]));
    f.log.fence(&f.name("p")).unwrap();
    f.log.fence(&f.name("never used")).unwrap();
    assert_eq!(texts(&f.read_all(&output)), ["committed"]);
    assert_eq!(f.committed(&input).unwrap().offset, Offset(1));
}

fn an_idle_producer_is_fenced_too(f: &Fixture) {
    let (input, output) = (f.place("in"), f.place("out"));
    let [mut sender, mut committer] = ["a", "b"].map(|id| f.transactional(id));
    ["a", "b"].iter().for_each(|id| f.log.fence(&f.name(id)).unwrap());
    assert_fenced(sender.send(&outbox(&output, &["late"])).and_then(|()| sender.flush()));
    assert_fenced(committer.commit(&progress(&input, 1, "")));
    assert_eq!((f.read_all(&output).len(), f.committed(&input)), (0, None));
}

fn a_producer_goes_on_after_resting_unless_it_was_fenced_meanwhile(f: &Fixture) {
    let (input, output) = (f.place("in"), f.place("out"));
    let mut producer = f.transactional("p");
    for (offset, text) in [(1, "first"), (2, "second"), (3, "third")] {
        // The first of these rests finds a transaction open, and must keep it.
        producer.send(&outbox(&output, &[text])).and_then(|()| producer.rest()).unwrap();
        producer.commit(&progress(&input, offset, "")).and_then(|()| producer.rest()).unwrap();
    }
    f.log.fence(&f.name("p")).unwrap();
    assert_fenced(
        producer.send(&outbox(&output, &["revived"])).and_then(|()| producer.commit(&progress(&input, 4, ""))),
    );
    assert_eq!(texts(&f.read_all(&output)), ["first", "second", "third"]);
    assert_eq!(f.committed(&input).unwrap().offset, Offset(3));
}

fn a_new_producer_fences_the_last_one_of_its_id(f: &Fixture) {
    let output = f.place("out");
    let mut old = f.transactional("p");
    old.send(&outbox(&output, &["old"])).unwrap();
    old.flush().unwrap();
    let mut new = f.transactional("p");
    new.send(&outbox(&output, &["new"])).unwrap();
    assert_fenced(old.send(&outbox(&output, &["older"])).and_then(|()| old.commit(&[])));
    drop(old);
    new.commit(&[]).unwrap();
    assert_eq!(texts(&f.read_all(&output)), ["new"]);
}

fn an_open_transaction_holds_back_later_ones_until_it_aborts(f: &Fixture) {
    let output = f.place("out");
    let (mut stuck, mut healthy) = (f.transactional("stuck"), f.transactional("healthy"));
    f.write(&outbox(&output, &["before"]));
    stuck.send(&outbox(&output, &["aborted"])).unwrap();
    stuck.flush().unwrap();
    healthy.send(&outbox(&output, &["behind"])).unwrap();
    healthy.commit(&[]).unwrap();
    stuck.send(&outbox(&output, &["aborted too"])).unwrap();
    stuck.flush().unwrap();
    let mut reader = f.reader(&output, 0);
    let held = reader.until_end();
    assert_eq!((texts(&held.records), held.position), (vec!["before".into()], Offset(1)));
    f.log.fence(&f.name("stuck")).unwrap();
    let end = f.bounds(&output).end;
    assert_eq!(texts(&reader.until(|fetched| fetched.position >= end).unwrap().records), ["behind"]);
}

fn a_dropped_producer_commits_nothing(f: &Fixture) {
    let output = f.place("out");
    let mut producer = f.transactional("p");
    producer.send(&outbox(&output, &["flushed"])).unwrap();
    producer.flush().unwrap();
    producer.send(&outbox(&output, &["queued"])).unwrap();
    drop(producer);
    f.log.fence(&f.name("p")).unwrap();
    assert_eq!(f.read_all(&output).len(), 0);
}

fn a_transaction_with_an_error_cannot_commit(f: &Fixture) {
    let input = f.place("in");
    let output = &f.topic_with("out", 1, TopicSettings { cleanup: Some(Cleanup::Compact), ..Default::default() })[0];
    let mut producer = f.transactional("keyless");
    producer.send(&outbox(output, &["k=good"])).unwrap();
    producer.flush().unwrap();
    let sent = producer.send(&outbox(output, &["no key"]));
    assert_refused(sent.and_then(|()| producer.commit(&progress(&input, 1, ""))), "key");
    assert_refused(producer.commit(&[]), "key");

    let mut wordy = f.transactional("wordy");
    wordy.commit(&progress(&input, 0, &"x".repeat(MAX_METADATA_BYTES))).unwrap();
    wordy.send(&outbox(output, &["k=good"])).unwrap();
    assert_refused(wordy.commit(&progress(&input, 1, &"x".repeat(MAX_METADATA_BYTES + 1))), "4097 bytes of metadata");
    ["keyless", "wordy"].iter().for_each(|id| f.log.fence(&f.name(id)).unwrap());
    assert_eq!((f.read_all(output).len(), f.committed(&input).unwrap().offset), (0, Offset(0)));
}

fn groups_are_separate_and_can_be_forgotten(f: &Fixture) {
    let places = f.topic("in", 2);
    let offsets = progress(&places[1], 7, "");
    f.transactional("p").commit(&offsets).unwrap();
    f.log.delete_group(&f.name("grou")).unwrap();
    assert_eq!(f.log.committed(&f.name("group"), &places).unwrap(), [None, Some(offsets[0].1.clone())]);
    assert_eq!(f.log.committed(&f.name("other"), &places).unwrap(), [None, None]);
    assert_eq!(f.log.committed(&f.name("group"), &[]).unwrap(), []);
    f.log.delete_group(&f.name("group")).unwrap();
    assert_eq!(f.committed(&places[1]), None);
}

fn only_a_transactional_producer_commits(f: &Fixture) {
    assert_refused(f.producer().commit(&[]), "only a transactional producer");
}
