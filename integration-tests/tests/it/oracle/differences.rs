//! One test for each deliberate difference. Those that Java's test driver can show run on the unchanged library too,
//! so a rule that is no longer needed fails here.

use std::sync::LazyLock;

use rillway_engine::Batching;

use super::case::{Case, Message};
use super::java::{self, Job};
use super::{input, rules};

/// Outputs are written as `step: key window value`.
struct Example {
    topology: &'static str,
    input: &'static [&'static str],
    kafka_streams: &'static [&'static str],
    rillway: &'static [&'static str],
    /// What else matters of each output.
    detail: fn(&Message) -> String,
}

fn nothing(_: &Message) -> String {
    String::new()
}

fn timestamp(message: &Message) -> String {
    format!(" at {}", message.timestamp)
}

fn header(message: &Message) -> String {
    format!(" from {}", String::from_utf8_lossy(message.headers.get("from").unwrap_or(b"nowhere")))
}

const EXAMPLES: &[&Example] = &[
    &FILTER,
    &JOINED_TIME,
    &JUMP,
    &LAGGING_INPUT,
    &OPEN_SESSION,
    &SLIDING_CLOSE,
    &SESSION_CLOSE,
    &UNMATCHED,
    &NULL_KEY,
    &NULL_KEY_WAITS,
    &FIRST_COUNT,
    &INSTANT_SESSION,
    &SUPPRESSED_ROW,
    &SELF_JOIN,
    &MAPPED_DELETION,
    &EMPTY_GROUP,
    &VERSIONED_DELETION,
    &REPEATED_ROW,
    &SESSION_HEADERS,
    &FINAL_HEADERS,
    &UNMATCHED_HEADERS,
];

/// For each example, the output of the unchanged library and then that under our rules.
static JAVA: LazyLock<Vec<Vec<Message>>> = LazyLock::new(|| {
    let inputs: Vec<_> = EXAMPLES.iter().map(|example| input::script(example.input)).collect();
    let jobs = EXAMPLES.iter().zip(&inputs).flat_map(|(example, input)| {
        [true, false].map(|stock| Job { topology: example.topology, stock, rocksdb: true, input })
    });
    java::outputs(&jobs.collect::<Vec<_>>())
});

impl Example {
    fn check(&self) {
        let case = Case::named(self.topology);
        let index = EXAMPLES.iter().position(|example| example.topology == self.topology).unwrap();
        assert_ne!(self.kafka_streams, self.rillway);
        let (stock, ruled, ours) =
            (&JAVA[2 * index], &JAVA[2 * index + 1], case.one_by_one(&input::script(self.input)));
        assert_eq!(brief(&case, stock, self.detail), self.kafka_streams, "Kafka Streams");
        assert_eq!(brief(&case, &ours, self.detail), self.rillway, "Rillway");
        assert_eq!(case.difference(&rules::apply(&case, ruled.clone()), &rules::apply(&case, ours)), None);
    }
}

fn brief(case: &Case, output: &[Message], detail: fn(&Message) -> String) -> Vec<String> {
    let brief = |message: &Message| {
        let line = case.line(message);
        let window = line.window.map(|window| format!(" {}..{}", window.start, window.end)).unwrap_or_default();
        let [key, value] =
            [line.record.key, line.record.value].map(|part| rillway_record::json::to_string(&part).unwrap());
        format!("{}: {key}{window} {value}{}", message.step, detail(message)).replace('"', "")
    };
    output.iter().map(brief).collect()
}

const FILTER: Example = Example {
    topology: "tables/table-filter",
    input: &["users a 0 1", "users a 1 5", "users a 2 1", "users a 3 2"],
    kafka_streams: &["0: a null", "1: a {id:r1,n:5,ref:a}", "2: a null", "3: a null"],
    rillway: &["1: a {id:r1,n:5,ref:a}", "2: a null"],
    detail: nothing,
};

const JOINED_TIME: Example = Example {
    topology: "compositions/chained-outer-joins",
    input: &["teams a 1 1", "users a 8 -", "sites a 7 1"],
    kafka_streams: &[
        "0: a {left:{left:null,right:r0},right:null} at 1",
        "1: a {left:{left:null,right:r0},right:null} at 8",
        "2: a {left:{left:null,right:r0},right:r2} at 7",
    ],
    rillway: &[
        "0: a {left:{left:null,right:r0},right:null} at 1",
        "1: a {left:{left:null,right:r0},right:null} at 8",
        "2: a {left:{left:null,right:r0},right:r2} at 8",
    ],
    detail: timestamp,
};

#[test]
fn store_names_change_nothing() {
    FILTER.check();
    JOINED_TIME.check();
}

const JUMP: Example = Example {
    topology: "windows/tumbling-final",
    input: &["clicks a 0 1", "clicks a 40 1"],
    kafka_streams: &[],
    rillway: &["1: a 0..10 > r0"],
    detail: nothing,
};

const LAGGING_INPUT: Example = Example {
    topology: "aggregations/cogroup-tumbling",
    input: &["clicks a 0 1", "views b 100 1", "clicks a 1 1"],
    kafka_streams: &["0: a 0..10 > +r0", "1: b 100..110 > *r1", "2: a 0..10 > +r2"],
    rillway: &["0: a 0..10 > +r0", "1: b 100..110 > *r1", "2: a 0..10 > +r0 +r2"],
    detail: nothing,
};

#[test]
fn time_jumps_lose_nothing() {
    JUMP.check();
    LAGGING_INPUT.check();
}

/// With long retention these topologies equal their twins. With the default, each keeps at least what its twin would.
#[test]
fn time_jumps_lose_nothing_by_default() {
    let by_default = |name, input: &[&str]| {
        let case = Case::new(name, Case::named(name).text.replace("retention: 1h,", "").replace("retention: 1h", ""));
        brief(&case, &case.one_by_one(&input::script(input)), nothing).split_off(2)
    };
    let (sessions, joined) = ("aggregations/cogroup-session", "compositions/join-windowed-aggregates");
    let merged = by_default(sessions, &["clicks a 0 1", "views b 100 1", "clicks a 1 1"]);
    assert_eq!(merged, ["2: a 0..0 null", "2: a 0..1 (>|> +r0) +r2"]);
    assert!(
        by_default(sessions, &["clicks a 0 1", "views b 86400100 1", "clicks a 1 1"]).is_empty(),
        "a day is the limit"
    );
    assert_eq!(by_default(joined, &["clicks a 0 1", "clicks b 39 1", "views a 1 1"]), ["2: a 0..20 {left:1,right:1}"]);
    let lagging = by_default(joined, &["clicks a 0 1", "clicks b 100 1", "views a 1 1"]);
    assert_eq!(lagging, ["2: a 0..20 {left:1,right:1}"], "a window stays while a join may need it");
}

const OPEN_SESSION: Example = Example {
    topology: "windows/session-count",
    input: &["clicks a 10 1", "clicks b 15 1", "clicks a 15 1"],
    kafka_streams: &["0: a 10..10 1", "1: b 15..15 1", "2: a 15..15 1"],
    rillway: &["0: a 10..10 1", "1: b 15..15 1", "2: a 10..10 null", "2: a 10..15 2"],
    detail: nothing,
};

#[test]
fn open_sessions_merge() {
    OPEN_SESSION.check();
}

const SLIDING_CLOSE: Example = Example {
    topology: "windows/sliding-suppress",
    input: &["clicks a 20 1", "clicks b 25 1", "clicks a 20 1", "clicks b 26 1"],
    kafka_streams: &["1: a 10..20 > r0", "2: a 10..20 > r0 r2"],
    rillway: &["3: a 10..20 > r0 r2"],
    detail: nothing,
};

const SESSION_CLOSE: Example = Example {
    topology: "windows/session-suppress",
    input: &["clicks a 20 1", "clicks b 30 1", "clicks a 20 1", "clicks b 31 1"],
    kafka_streams: &["1: a 20..20 > r0", "2: a 20..20 > r2"],
    rillway: &["3: a 20..20 (>|> r0) r2"],
    detail: nothing,
};

#[test]
fn suppress_releases_once() {
    SLIDING_CLOSE.check();
    SESSION_CLOSE.check();
}

const UNMATCHED: Example = Example {
    topology: "joins/stream-stream-left",
    input: &["clicks a 0 1", "clicks b 8 1", "clicks c 9 1", "views d 11 1", "views d 19 1", "views d 20 1"],
    kafka_streams: &["3: a {left:r0,right:null}", "5: b {left:r1,right:null}", "5: c {left:r2,right:null}"],
    rillway: &["3: a {left:r0,right:null}", "4: b {left:r1,right:null}", "5: c {left:r2,right:null}"],
    detail: nothing,
};

#[test]
fn unmatched_leave_when_due() {
    UNMATCHED.check();
}

/// The rule reaches into the library, so here the joins also meet it untouched, and are compared after the last flush.
#[test]
fn unmatched_leave_when_due_and_nothing_else_differs() {
    let cases = ["left", "outer", "left-lopsided", "outer-lopsided"]
        .map(|kind| Case::named(&format!("joins/stream-stream-{kind}")));
    let runs: Vec<_> =
        cases.iter().flat_map(|case| input::seeds(20).map(move |seed| (case, input::random(case, seed)))).collect();
    let jobs: Vec<_> =
        runs.iter().map(|(case, input)| Job { topology: &case.name, stock: true, rocksdb: false, input }).collect();
    let sides = |message: &Message| -> Vec<serde_json::Value> {
        let pair: serde_json::Value = serde_json::from_slice(message.value.as_ref().unwrap()).unwrap();
        ["left", "right"].iter().map(|side| pair[side].clone()).filter(|id| !id.is_null()).collect()
    };
    for ((case, input), theirs) in runs.iter().zip(java::outputs(&jobs)) {
        let split =
            |output: Vec<Message>| output.into_iter().partition::<Vec<_>, _>(|message| sides(message).len() == 2);
        let ((their_pairs, their_singles), (our_pairs, mut our_singles)) =
            (split(theirs), split(case.one_by_one(input)));
        assert_eq!(case.difference(&their_pairs, &our_pairs), None);
        assert!(!their_singles.is_empty());
        for theirs in &their_singles {
            let is_it = |ours: &Message| {
                (&ours.key, &ours.value, ours.timestamp) == (&theirs.key, &theirs.value, theirs.timestamp)
            };
            let index = our_singles.iter().position(|ours| is_it(ours) && ours.step <= theirs.step);
            our_singles.remove(index.unwrap_or_else(|| panic!("{} lacks {}", case.name, case.show(theirs))));
        }
        // A late match cancels a result that Kafka Streams still holds though it is due.
        for ours in &our_singles {
            let cancels = |pair: &Message| pair.step >= ours.step && sides(pair).contains(&sides(ours)[0]);
            assert!(their_pairs.iter().any(cancels), "{} adds {}", case.name, case.show(ours));
        }
    }
}

const NULL_KEY: Example = Example {
    topology: "streams/repartition",
    input: &["clicks - 0 1", "clicks a 1 2"],
    kafka_streams: &["1: a {id:r1,n:2,ref:a}"],
    rillway: &["0: null {id:r0,n:1,ref:null}", "1: a {id:r1,n:2,ref:a}"],
    detail: nothing,
};

#[test]
fn repartition_keeps_null_keys() {
    NULL_KEY.check();
}

const NULL_KEY_WAITS: Example = Example {
    topology: "joins/stream-table-left-grace",
    input: &["clicks - 0 1", "clicks a 8 1"],
    kafka_streams: &["0: null java.lang.NullPointerException: key cannot be null"],
    rillway: &["1: null {left:r0,right:null}"],
    detail: nothing,
};

#[test]
fn null_keys_wait_too() {
    NULL_KEY_WAITS.check();
}

const FIRST_COUNT: Example = Example {
    topology: "compositions/count-of-counts",
    input: &["clicks a 0 1"],
    kafka_streams: &["0: rest-0 null", "0: rest-1 1"],
    rillway: &["0: rest-1 1"],
    detail: nothing,
};

const INSTANT_SESSION: Example = Example {
    topology: "compositions/count-of-sessions",
    input: &["clicks a 0 1", "clicks a 0 1"],
    kafka_streams: &["0: a 1", "1: a 2"],
    rillway: &["0: a 1", "1: a 1"],
    detail: nothing,
};

const SUPPRESSED_ROW: Example = Example {
    topology: "compositions/count-after-suppress",
    input: &["users a 0 1", "users b 10 1", "users a 11 -", "users a 12 1", "users c 21 1"],
    kafka_streams: &["1: a 1", "4: b 1", "4: a 2"],
    rillway: &["1: a 1", "4: b 1", "4: a 1"],
    detail: nothing,
};

#[test]
fn old_rows_are_real() {
    [FIRST_COUNT, INSTANT_SESSION, SUPPRESSED_ROW].iter().for_each(Example::check);
}

const SELF_JOIN: Example = Example {
    topology: "compositions/table-self-inner-join",
    input: &["users a 0 1", "users a 1 -"],
    kafka_streams: &["0: a {left:r0,right:r0}", "0: a {left:r0,right:r0}"],
    rillway: &["0: a {left:r0,right:r0}", "0: a {left:r0,right:r0}", "1: a null"],
    detail: nothing,
};

#[test]
fn self_joins_delete() {
    SELF_JOIN.check();
}

const MAPPED_DELETION: Example = Example {
    topology: "tables/table-to-stream",
    input: &["users a 0 1", "users a 1 -"],
    kafka_streams: &["0: a {id:r0}", "1: a {id:null}"],
    rillway: &["0: a {id:r0}", "1: a null"],
    detail: nothing,
};

#[test]
fn deletions_survive_mappings() {
    MAPPED_DELETION.check();
}

const EMPTY_GROUP: Example = Example {
    topology: "tables/table-aggregate-fields",
    input: &["users a 0 1", "users a 1 -"],
    kafka_streams: &["0: a {rows:1,high:0,total:1}", "1: a {rows:0,high:0,total:null}"],
    rillway: &["0: a {rows:1,high:0,total:1}", "1: a null"],
    detail: nothing,
};

#[test]
fn empty_groups_go() {
    EMPTY_GROUP.check();
}

const VERSIONED_DELETION: Example = Example {
    topology: "tables/versioned-count",
    input: &["users a 10 1", "users a 10 -", "users a 5 1"],
    kafka_streams: &["0: a 1", "1: a 0", "2: a 1"],
    rillway: &["0: a 1", "1: a 0"],
    detail: nothing,
};

#[test]
fn versioned_deletions_hold() {
    VERSIONED_DELETION.check();
}

const REPEATED_ROW: Example = Example {
    topology: "compositions/foreign-key-self-join",
    input: &["users a 0 1", "users a 1 1"],
    kafka_streams: &["0: a {left:r0,right:r0}", "1: a {left:r1,right:r1}"],
    rillway: &["0: a {left:r0,right:r0}", "1: a {left:r1,right:r1}", "1: a {left:r1,right:r1}"],
    detail: nothing,
};

#[test]
fn foreign_key_joins_may_repeat() {
    REPEATED_ROW.check();
}

const SESSION_HEADERS: Example = Example {
    topology: "windows/session-grace",
    input: &["clicks a 0 1"],
    kafka_streams: &["0: a 0..0 > r0 from nowhere"],
    rillway: &["0: a 0..0 > r0 from r0"],
    detail: header,
};

const FINAL_HEADERS: Example = Example {
    topology: "windows/tumbling-rekeyed",
    input: &["clicks a 0 1", "clicks b 10 1"],
    kafka_streams: &["1: a 0..10 1 from r1"],
    rillway: &["1: a 0..10 1 from nowhere"],
    detail: header,
};

const UNMATCHED_HEADERS: Example = Example {
    topology: "joins/stream-stream-outer",
    input: &["clicks a 0 1", "views b 11 1", "clicks b 11 1"],
    kafka_streams: &["1: a {left:r0,right:null} from r1", "2: b {left:r2,right:r1} from r2"],
    rillway: &["1: a {left:r0,right:null} from r0", "2: b {left:r2,right:r1} from r2"],
    detail: header,
};

#[test]
fn headers_stay_with_their_record() {
    [SESSION_HEADERS, FINAL_HEADERS, UNMATCHED_HEADERS].iter().for_each(Example::check);
}

/// Java's test driver can neither restart nor hold two records at once, so these run on Rillway alone.
fn restarting(topology: &str, input: &[&str]) -> Vec<String> {
    let (case, batching) = (
        Case::named(topology),
        Batching { records: 1, batches_per_commit: 1, piece_bytes: usize::MAX, restarts: true },
    );
    brief(&case, &case.together(&input::script(input), batching, false).0, nothing)
}

#[test]
fn clocks_survive_restarts() {
    assert_eq!(restarting("windows/tumbling-count", &["clicks a 25 1", "clicks a 3 1"]), ["0: a 20..30 1"]);
}

#[test]
fn ties_go_to_tables_then_to_declared_order() {
    assert_eq!(restarting("joins/stream-table-left", &["clicks a 5 1", "users a 5 1"]), ["0: a {left:r0,right:r1}"]);
    let merged = restarting("streams/merge", &["views a 5 1", "clicks b 5 1"]);
    assert_eq!(merged, ["0: b {id:r1,n:1,ref:b}", "0: a {id:r0,n:1,ref:a}"]);
}
