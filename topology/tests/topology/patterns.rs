//! `match` finds what a backtracking search by SQL's rules finds, and keeps to its limits.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::script::{driver, pipe, pipeline, shown};
use crate::simulator::{Simulator, seeds};

const NAMES: [&str; 4] = ["a", "b", "c", "any"];

enum Pattern {
    Name(usize),
    Sequence(Vec<Pattern>),
    Either(Vec<Pattern>),
    /// The least and the most repeats, and whether more are preferred.
    Repeat(Box<Pattern>, usize, Option<usize>, bool),
}

/// What is repeated never matches nothing, where SQL's rules and those of regular expressions part.
fn random_pattern(rng: &mut Rng, depth: usize) -> Pattern {
    let part = |rng: &mut Rng, may_be_empty: bool| {
        let inner = match if depth < 2 { rng.usize(..6) } else { 5 } {
            0 => random_pattern(rng, depth + 1),
            1 => Pattern::Either(vec![random_pattern(rng, 2), random_pattern(rng, 2)]),
            _ => Pattern::Name(rng.usize(..NAMES.len())),
        };
        let least = rng.usize(usize::from(!may_be_empty)..3);
        let most = rng.bool().then(|| least.max(1) + rng.usize(..2));
        if rng.bool() { inner } else { Pattern::Repeat(inner.into(), least, most, rng.usize(..3) > 0) }
    };
    let (count, needed) = (rng.usize(1..4 - depth.min(1)), rng.usize(..));
    Pattern::Sequence((0..count).map(|index| part(rng, index != needed % count)).collect())
}

impl Pattern {
    fn text(&self) -> String {
        let all =
            |parts: &[Pattern], between| format!("({})", Vec::from_iter(parts.iter().map(Self::text)).join(between));
        match self {
            Self::Name(name) => NAMES[*name].into(),
            Self::Sequence(parts) => all(parts, " "),
            Self::Either(parts) => all(parts, " | "),
            Self::Repeat(inner, least, most, is_greedy) => {
                let most = most.map(|most| most.to_string()).unwrap_or_default();
                format!("{}{{{least},{most}}}{}", inner.text(), if *is_greedy { "" } else { "?" })
            }
        }
    }
}

/// The names that the first records have matched.
type Labels = Vec<usize>;

struct Search<'a> {
    /// Each record's time and value, from the match's first up to the last that is within reach.
    records: &'a [(i64, i64)],
    looks_back: bool,
}

impl Search<'_> {
    fn holds(&self, name: usize, before: &Labels) -> bool {
        let Some((_, value)) = self.records.get(before.len()) else { return false };
        let last_a = before.iter().rposition(|name| *name == 0).map(|at| self.records[at].1);
        match name {
            0 => *value < 5,
            1 if self.looks_back => *value > last_a.unwrap_or(4),
            1 => *value > 2,
            2 => value % 3 == 0,
            _ => true,
        }
    }

    /// The first way to match `pattern` after `before` that `rest` accepts.
    fn find(&self, pattern: &Pattern, before: &Labels, rest: &dyn Fn(&Labels) -> Option<Labels>) -> Option<Labels> {
        match pattern {
            Pattern::Name(name) => self.holds(*name, before).then(|| rest(&[&before[..], &[*name]].concat()))?,
            Pattern::Sequence(parts) => self.in_turn(parts, before, rest),
            Pattern::Either(parts) => parts.iter().find_map(|part| self.find(part, before, rest)),
            Pattern::Repeat(inner, least, most, is_greedy) => {
                self.repeat((inner, *is_greedy), *least, *most, before, rest)
            }
        }
    }

    fn in_turn(&self, parts: &[Pattern], before: &Labels, rest: &dyn Fn(&Labels) -> Option<Labels>) -> Option<Labels> {
        let Some((first, others)) = parts.split_first() else { return rest(before) };
        self.find(first, before, &|labels| self.in_turn(others, labels, rest))
    }

    fn repeat(
        &self,
        (inner, is_greedy): (&Pattern, bool),
        least: usize,
        most: Option<usize>,
        before: &Labels,
        rest: &dyn Fn(&Labels) -> Option<Labels>,
    ) -> Option<Labels> {
        let again = |labels: &Labels| {
            self.repeat((inner, is_greedy), least.saturating_sub(1), most.map(|it| it - 1), labels, rest)
        };
        let more = || if most == Some(0) { None } else { self.find(inner, before, &again) };
        let enough = || if least == 0 { rest(before) } else { None };
        if is_greedy { more().or_else(enough) } else { enough().or_else(more) }
    }
}

#[test]
fn matches_are_those_of_a_backtracking_search() {
    const WITHIN: i64 = 40;
    let mut matches = 0;
    for seed in 0..8 * seeds() {
        let mut rng = Rng::with_seed(seed);
        let (pattern, looks_back) = (random_pattern(&mut rng, 0), rng.bool());
        let (text, b) = (pattern.text(), if looks_back { "value > coalesce(a[-1], 4)" } else { "value > 2" });
        let used = Vec::from_iter(
            (0..NAMES.len()).filter(|name| text.split(|c: char| !c.is_alphabetic()).any(|it| it == NAMES[*name])),
        );
        let b = if used.contains(&0) { b } else { &b.replace("a[-1]", "NULL") };
        let define = used
            .iter()
            .filter_map(|name| Some(format!("{}: '{}'", NAMES[*name], ["value < 5", b, "value % 3 = 0"].get(*name)?)));
        let (define, lists) =
            (Vec::from_iter(define).join(", "), Vec::from_iter(used.iter().map(|name| NAMES[*name])).join(", "));
        let steps = format!(
            "group_by: timestamp % 2, \
             match: {{store: s, pattern: '{text}', define: {{{define}}}, within: {WITHIN}ms, grace: 20ms, value: [{lists}]}}"
        );
        let mut simulator = Simulator::new(&pipeline(&steps), &[("in", 3)], seed);
        let mut records = Vec::from_iter((0..90).map(|turn| (3 * turn + turn / 30 * 50, rng.i64(0..10))));
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        records.iter().for_each(|record| by_key.entry(record.0 % 2).or_default().push(*record));
        records.chunks_mut(5).for_each(|near| rng.shuffle(near));
        records.iter().for_each(|(time, value)| simulator.produce_to("in", rng.u32(..3), &value.to_string(), *time));

        let mut expected = Vec::new();
        for (key, mut rest) in by_key.iter().map(|(key, records)| (key, &records[..])) {
            while let Some((start, _)) = rest.first() {
                let records = &rest[..rest.partition_point(|(time, _)| time - start < WITHIN)];
                let found = Search { records, looks_back }.find(&pattern, &Vec::new(), &|labels| Some(labels.clone()));
                rest = &rest[found.as_ref().map_or(1, Vec::len)..];
                expected.extend(found.map(|labels| {
                    let of = |name: &usize| {
                        Vec::from_iter(labels.iter().zip(records).filter(|it| it.0 == name).map(|it| it.1.1))
                    };
                    format!("{key}={:?}@{}", Vec::from_iter(used.iter().map(of)), records[labels.len() - 1].0)
                        .replace(' ', "")
                }));
            }
        }
        let mut lines = simulator.close().read("out");
        lines.sort_by_key(|line| line.record.key.to_string());
        let found =
            shown(&lines).into_iter().zip(&lines).map(|(text, line)| format!("{text}@{}", line.record.timestamp));
        assert_eq!(Vec::from_iter(found), expected, "seed {seed}: {steps}");
        assert_eq!(simulator.rows_in("s"), 0, "seed {seed}");
        matches += expected.len();
    }
    assert!(matches > 500, "only {matches} matches were compared");
}

fn matching(pattern: &str, define: &str) -> String {
    pipeline(&format!(
        "group_by_key, match: {{store: s, pattern: '{pattern}', define: {{{define}}}, within: 1h, value: len(a)}}"
    ))
}

#[test]
fn a_long_run_that_ends_in_no_match_is_read_twice_and_a_longer_one_is_an_error() {
    let mut driver = driver(&matching("a+ b", "a: value = 1, b: value = 2"));
    (0..9_999).for_each(|time| pipe(&mut driver, "in", "k", "1", time).unwrap());
    pipe(&mut driver, "in", "k", "3", 10_000).unwrap();
    assert_eq!((driver.take_output().len(), driver.store("s").unwrap().len()), (0, 0));
    (0..10_000).for_each(|_| pipe(&mut driver, "in", "k", "1", 10_001).unwrap());
    let error = pipe(&mut driver, "in", "k", "1", 10_001).unwrap_err().to_string();
    assert!(error.contains("more than 10000 records"), "{error}");
}

#[test]
fn partial_matches_that_multiply_are_an_error() {
    let mut driver = driver(&matching("(a | b)+ c", "c: len(a) > 99"));
    let error = (0..12).find_map(|time| pipe(&mut driver, "in", "k", "1", time).err()).unwrap().to_string();
    assert!(error.contains("more than 1000 partial matches"), "{error}");
}

#[test]
fn a_record_that_fails_is_left_out_of_the_sequence() {
    let mut driver = driver(&format!("on_error: skip\n{}", matching("a{2} b", "a: value = 1, b: value = 2")));
    ["1", "\"x\"", "1", "2"].iter().for_each(|value| pipe(&mut driver, "in", "k", value, 0).unwrap());
    assert_eq!((shown(&driver.take_output()), driver.figures().skipped), (vec!["k=2".into()], 1));
}

#[test]
fn a_bad_first_record_costs_one_more_and_not_all_that_follow() {
    let mut driver = driver(&format!("on_error: skip\n{}", matching("a b", "b: 'value / a[1] > 2'")));
    ["\"x\"", "1", "10", "100"].iter().for_each(|value| pipe(&mut driver, "in", "k", value, 0).unwrap());
    assert_eq!((shown(&driver.take_output()), driver.figures().skipped), (vec!["k=1".into()], 1));
}
