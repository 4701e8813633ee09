//! Judges an edit: which state of the running version the next one can go on from.
//!
//! It compares two layouts and nothing else. The verdicts hold if the running version first works
//! off its repartition topics, and the [`Switch`] is carried out before the next one starts.

mod basis;
mod comparison;
mod knock_on;
mod stores;
mod topics;
mod trails;

use rillway_record::did_you_mean;

pub use self::basis::{Basis, FedBy, Trail};
pub(crate) use self::comparison::owner;
pub use self::comparison::{Comparison, Finding, Switch, Verdict};
use crate::layout::{Layout, StoreLayout, TopicLayout, TopicRole};

/// The running version, and the one that is to follow it.
#[derive(Clone, Copy)]
struct Edit<'a> {
    old: &'a Layout,
    new: &'a Layout,
}

/// `keep` names the stores of which the user says that changed expressions, topics and formats
/// still mean the same. It is an error if no such store is in both versions.
pub fn compare(running: &Layout, next: &Layout, keep: &[String]) -> Result<Comparison, String> {
    let edit = Edit { old: running, new: next };
    let common = || next.stores.iter().filter(|store| running.store(&store.name).is_some()).map(|it| owner(&it.name));
    if let Some(name) = keep.iter().find(|name| !common().any(|known| known == *name)) {
        let hint = did_you_mean(name, common());
        return Err(format!("no store `{}` is in both versions, so it cannot be kept{hint}", name.escape_debug()));
    }

    let mut judged: Vec<_> = next.stores.iter().map(|store| stores::judge(edit, store, keep)).collect();
    let restart_inputs = knock_on::spread(edit, &mut judged);
    let mut cautions: Vec<String> = judged.iter().flat_map(|store| store.cautions.clone()).collect();
    let mut stores: Vec<Finding> = judged.into_iter().map(|store| store.finding).collect();
    let dropped = running.stores.iter().filter(|store| next.store(&store.name).is_none());
    stores.extend(dropped.map(|store| stores::dropped(edit, store)));

    let mut discards = Vec::new();
    for store in stores.iter().filter(|store| store.verdict.loses()) {
        // A global table is a copy too, of its topic.
        let is_copy = |old: &StoreLayout| old.basis.fed_by == FedBy::Copy || old.sub_topology.is_none();
        if !running.store(&store.name).is_some_and(is_copy) && !discards.iter().any(|known| known == store.owner()) {
            discards.push(store.owner().to_owned());
        }
    }
    let internal_topics = topics::internal(edit, &stores);
    let is_seeded = |store: &Finding| store.verdict == Verdict::Kept && edit.gains_changelog(&store.name);
    let switch = Switch {
        clear_stores: names(&stores, |store| store.verdict != Verdict::Kept || is_seeded(store)),
        delete_topics: names(&internal_topics, |topic| topic.verdict.loses()),
        seed_stores: names(&stores, is_seeded),
        forget_times: topics::with_stale_times(edit, &stores, &internal_topics, &restart_inputs),
        restart_inputs,
    };
    let inputs = topics::inputs(edit, &switch.restart_inputs, &mut cautions);
    cautions.extend(topics::streams_into_tables(edit));
    let in_flight = topics::in_flight(edit);
    let mut comparison = Comparison { stores, internal_topics, inputs, in_flight, cautions, discards, switch };
    if may_skip_drain(running, next, &comparison) {
        comparison.in_flight = "The new version goes on with them, as it does the same with them.".into();
        let between = comparison.internal_topics.iter_mut().filter(|topic| running.reads(&topic.name));
        between.for_each(|topic| topic.reason = "the steps behind it stay as they are".into());
    }
    Ok(comparison)
}

impl Comparison {
    /// For an application that does not run yet.
    pub fn of_first(layout: &Layout) -> Self {
        let nothing = Layout { sub_topologies: Vec::new(), topics: Vec::new(), stores: Vec::new(), ..layout.clone() };
        let all_new = compare(&nothing, layout, &[]).expect("nothing is to be kept");
        Self { in_flight: "There are none, as nothing runs yet.".into(), switch: Switch::default(), ..all_new }
    }
}

fn names(findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> Vec<String> {
    findings.iter().filter(|finding| is_wanted(finding)).map(|finding| finding.name.clone()).collect()
}

/// Names in backticks, with a limit, as a pattern may match hundreds of topics.
fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.len() {
        ..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

impl Edit<'_> {
    fn gains_changelog(self, store: &str) -> bool {
        self.old.store(store).is_some_and(|old| old.source_topic.is_some())
            && self.new.store(store).is_some_and(|new| new.changelog.is_some())
    }

    fn is_retimed(self, topic: &str) -> bool {
        self.old.reads(topic)
            && self.new.reads(topic)
            && self.old.timestamps.get(topic) != self.new.timestamps.get(topic)
    }
}

/// Why `next` cannot take over the records that `running` leaves in its repartition topics.
pub fn check_handing_over(running: &Layout, next: &Layout, comparison: &Comparison) -> Result<(), String> {
    for topic in running.topics_between() {
        let (name, Switch { delete_topics, forget_times, .. }) = (&topic.name, &comparison.switch);
        let stays = next.topics_between().any(|it| it.name == *name && it.formats == topic.formats);
        if !stays || delete_topics.contains(name) {
            return Err(format!("the new version would not read what is left in `{name}`"));
        }
        if !topic.role.is_internal() {
            continue;
        }
        // An offset's metadata holds its times, and also which later records were taken ahead of their turn.
        if forget_times.contains(name) && has_progress_topic(running) {
            return Err(format!(
                "the inputs or their times change, so what is left in `{name}` has no place among them"
            ));
        }
        if steps_into(running, name) != steps_into(next, name)
            && steps_behind(running, name) != steps_behind(next, name)
        {
            return Err(format!(
                "the steps before and behind `{name}` change, so its records may lack what is now needed"
            ));
        }
    }
    Ok(())
}

/// Whether the records that `running` leaves in its repartition topics are best left to `next`, which would
/// do just the same with them. Where tasks wait for each other, some may wait for one that only `next` mends.
pub fn may_skip_drain(running: &Layout, next: &Layout, comparison: &Comparison) -> bool {
    let is_alike = |topic: &TopicLayout| steps_behind(running, &topic.name) == steps_behind(next, &topic.name);
    let Comparison { stores, switch, .. } = comparison;
    let is_unchanged = |store: &StoreLayout| {
        next.store(&store.name)
            .is_some_and(|it| it.basis.options == store.basis.options && it.basis.grace == store.basis.grace)
    };
    has_progress_topic(running)
        && running.topics_between().next().is_some()
        && running.topics_between().all(is_alike)
        && running.stores.iter().all(is_unchanged)
        && stores.iter().all(|store| store.verdict == Verdict::Kept)
        && switch.forget_times.is_empty()
        && check_handing_over(running, next, comparison).is_ok()
}

fn has_progress_topic(layout: &Layout) -> bool {
    layout.topics.iter().any(|topic| topic.role == TopicRole::Progress)
}

/// The steps that the topic's records reach, through further topics too.
fn steps_behind<'a>(layout: &'a Layout, topic: &'a str) -> Vec<(&'a str, &'a str)> {
    let (mut topics, mut steps, mut next) = (vec![topic], Vec::new(), 0);
    while let Some(topic) = topics.get(next).copied() {
        next += 1;
        for nodes in layout.sub_topologies.iter().map(|part| &part.nodes) {
            let mut is_reached: Vec<bool> = Vec::new();
            for node in nodes {
                let reached = node.reads.iter().any(|it| it == topic) || node.parents.iter().any(|it| is_reached[*it]);
                is_reached.push(reached);
                if reached {
                    steps.push((node.operator.as_str(), node.detail.as_str()));
                    topics.extend(node.writes.as_deref().filter(|written| !topics.contains(written)));
                }
            }
        }
    }
    steps
}

/// The steps from the topic's writer back to the sources, with those that the optimizer added.
fn steps_into<'a>(layout: &'a Layout, topic: &str) -> Vec<(&'a str, &'a str)> {
    let mut steps = Vec::new();
    for nodes in layout.sub_topologies.iter().map(|part| &part.nodes) {
        let mut leads_there: Vec<bool> = nodes.iter().map(|node| node.writes.as_deref() == Some(topic)).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            if leads_there[index] {
                node.parents.iter().for_each(|parent| leads_there[*parent] = true);
                steps.push((node.operator.as_str(), node.detail.as_str()));
            }
        }
    }
    steps
}
