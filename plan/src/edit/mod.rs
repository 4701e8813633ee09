//! Judges an edit: which state of the running version the next one can go on from.
//!
//! `basis` and `lineage` find what each store depends on, `stores` compares that between the two plans,
//! `cascade` spreads a loss to the stores around it, and `topics` judges the rest. The verdicts hold if
//! the running version first works off its repartition topics, or `handover` finds that it need not, and if
//! the [`Switch`] is carried out before the next one starts.

mod basis;
mod cascade;
mod comparison;
mod filters;
mod handover;
mod lineage;
mod paths;
mod stores;
mod topics;
mod types;
mod version;

use rillway_record::did_you_mean;

use self::basis::FedBy;
pub use self::comparison::{Comparison, Finding, Switch, Verdict, owner};
pub use self::filters::{refiltered, send_all_deletions};
pub use self::handover::{check_handing_over, may_skip_drain};
use self::version::{Edit, Version};
use crate::describe::Plan;
use crate::layout::{Layout, StoreLayout};

/// `keep` names the stores of which the user says that changed expressions, topics and formats
/// still mean the same. It is an error if no such store is in both versions.
pub fn compare(running: &Plan, next: &Plan, keep: &[String]) -> Result<Comparison, String> {
    compare_discarding(running, next, keep, &[])
}

/// [`compare`], where a store among `discard` is lost if its rows would have to move.
pub fn compare_discarding(
    running: &Plan,
    next: &Plan,
    keep: &[String],
    discard: &[String],
) -> Result<Comparison, String> {
    let (running, next) = (&Version::of(running), &Version::of(next));
    let edit = Edit { old: running, new: next, discard };
    let common = || next.stores.iter().filter(|store| running.store(&store.name).is_some()).map(|it| owner(&it.name));
    if let Some(name) = keep.iter().find(|name| !common().any(|known| known == *name)) {
        let hint = did_you_mean(name, common());
        return Err(format!("no store `{}` is in both versions, so it cannot be kept{hint}", name.escape_debug()));
    }

    let mut judged: Vec<_> = next.stores.iter().map(|store| stores::judge(edit, store, keep)).collect();
    let restart_inputs = cascade::spread(edit, &mut judged);
    let mut cautions: Vec<String> = judged.iter().flat_map(|store| store.cautions.clone()).collect();
    let mut stores: Vec<Finding> = judged.into_iter().map(|store| store.finding).collect();
    let dropped = running.stores.iter().filter(|store| next.store(&store.name).is_none());
    stores.extend(dropped.map(|store| stores::dropped(edit, store)));

    let mut discards = Vec::new();
    for store in stores.iter().filter(|store| store.verdict.loses()) {
        // A global table is a copy too, of its topic.
        let is_copy = |old: &StoreLayout| {
            matches!(running.basis(&old.name).fed_by, FedBy::Copy | FedBy::Transit) || old.sub_topology.is_none()
        };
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
    cautions.extend(topics::streams_into_tables(edit).chain(topics::refiltered_tables(edit)));
    let of_function = |name| format!("the function `{name}` has changed, and what it has answered so far stands");
    cautions.extend(stores::changed_functions(edit).into_iter().map(of_function));
    let in_flight = topics::in_flight(edit);
    let moves = names(&stores, |store| store.verdict == Verdict::Kept && edit.moves(&store.name));
    let mut comparison = Comparison { stores, internal_topics, inputs, in_flight, cautions, discards, moves, switch };
    if may_skip_drain(running.plan, next.plan, &comparison) {
        comparison.in_flight = "The new version goes on with them, as it does the same with them.".into();
        let between = comparison.internal_topics.iter_mut().filter(|topic| running.reads(&topic.name));
        between.for_each(|topic| topic.reason = "the steps behind it stay as they are".into());
    }
    Ok(comparison)
}

/// The running version's store from which one of the [moved](Comparison::moves) stores gets its rows.
pub fn origin_of<'a>(running: &'a Plan, next: &Plan, store: &str) -> Option<&'a StoreLayout> {
    let edit = Edit { old: &Version::of(running), new: &Version::of(next), discard: &[] };
    running.layout().store(&edit.origin(store)?.name)
}

impl Comparison {
    /// For an application that does not run yet.
    pub fn of_first(plan: &Plan) -> Self {
        let layout = plan.layout();
        let nothing = Layout { sub_topologies: Vec::new(), topics: Vec::new(), stores: Vec::new(), ..layout.clone() };
        let all_new = compare(&plan.standing_in_for(nothing, [].into()), plan, &[]).expect("nothing is to be kept");
        Self { in_flight: "There are none, as nothing runs yet.".into(), switch: Switch::default(), ..all_new }
    }

    /// For a version whose stores are all computed again. `reading` says what is read of each input for that.
    pub fn of_rebuild(running: &Layout, next: &Plan, reading: impl Fn(&str) -> String) -> Self {
        let Self { mut stores, mut internal_topics, mut inputs, .. } = Self::of_first(next);
        stores.retain(|store| next.unpublished().all(|(own, _)| *own.name() != store.name));
        stores.iter_mut().for_each(|store| store.reason = "it is computed from the input".into());
        inputs.iter_mut().for_each(|input| input.reason = reading(&input.name));
        let gone = |name: &str| Finding::new(name, Verdict::Dropped, "it is deleted after the swap".into());
        stores.extend(
            running.stores.iter().filter(|it| next.layout().store(&it.name).is_none()).map(|it| gone(&it.name)),
        );
        internal_topics.extend(running.topics.iter().filter(|it| it.role.is_internal()).map(|it| gone(&it.name)));
        let in_flight = "The running version goes on until the new one has caught up. Both then stop at the same \
                         offsets, so each record shows in the output of one version.";
        let unseen = next.layout().topics.iter().filter(|topic| next.layout().feeds_a_store(&topic.name));
        let cautions = unseen.filter(|topic| running.topic(&topic.name).is_none()).map(|topic| {
            format!("what `{}` holds before the swap reaches stores and tables, but no stream output", topic.name)
        });
        let (in_flight, cautions) = (in_flight.into(), cautions.collect());
        Self { stores, internal_topics, inputs, in_flight, cautions, ..Self::default() }
    }
}

fn names(findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> Vec<String> {
    findings.iter().filter(|finding| is_wanted(finding)).map(|finding| finding.name.clone()).collect()
}
