//! Finds the inputs whose keys do not lie where Java's producer would put them, and plans for that.
//!
//! Such an input is repartitioned before any state. That is right only if the rows so far are in their
//! places, as they are wherever every key was checked. Rillway 0.1.0 let misplaced keys through, so the
//! rows are sampled too. If a known partitioner placed them all, the application keeps to that one for as long as its
//! records do. After that the input is repartitioned, and the rows are moved as in any reshard.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rillway_engine::runtime::{first_misplaced_key, rows_are_placed_by};
use rillway_log::{Log, LogError};
use rillway_plan::{Catalog, Layout, Partitioners, Plan, StoreLayout, TopicLayout, TopicRole};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;
use rillway_proto::release::StoredPlan;
use rillway_record::{Offset, Partitioner, RecordBuffer, TopicPartition, is_internal_topic};

use super::{checked_plan, conflict, sample};
use crate::node::{Node, log_failure};
use crate::offsets::places_of;
use crate::planning::{Draft, Takeover};

const KNOWN: [Partitioner; 3] = [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a];

/// The state that a new version goes on from.
#[derive(Clone, Copy)]
pub enum PriorState<'a> {
    Nothing,
    /// The state that a lost cluster left of this same topology.
    Adopted,
    Running {
        plan: &'a StoredPlan,
        discard: &'a [String],
    },
}

impl<'a> PriorState<'a> {
    pub fn of(running: &'a AppSpec, discard: &'a [String]) -> Self {
        Self::Running { plan: &running.plan, discard }
    }
}

/// Gives a draft whose plan suits its inputs' partitioners, and that plan.
pub async fn detect(
    node: &Node,
    draft: Draft,
    prior: PriorState<'_>,
    catalog: &Catalog,
) -> Result<(Draft, Plan), ApiError> {
    let (running, discard) = match prior {
        PriorState::Running { plan, discard } => (Some(plan.clone()), discard.to_vec()),
        _ => (None, Vec::new()),
    };
    let (mut earlier, known, lost) = (running.as_ref().map(|it| it.layout().clone()), catalog.clone(), discard.clone());
    let first_plan = move |_: &dyn Log| {
        let plan = checked_plan(&draft, running.as_ref(), &known, &lost)?;
        draft.check_fields(&known).map(|()| (draft, plan))
    };
    let (mut draft, mut plan) = node.on_log(first_plan).await?;
    if let PriorState::Adopted = prior {
        (draft, plan) = as_it_last_ran(node, draft, plan, catalog).await?;
        earlier = Some(plan.layout().clone());
    }

    let survey =
        Arc::new(PartitionerSurvey { earlier, layout: plan.layout().clone(), catalog: catalog.clone(), discard });
    let own = survey.clone();
    let mut found = node.on_log(move |log| own.partitioners(log)).await?;
    if found != plan.layout().settings.partitioners {
        (draft, plan) = plan_with(node, draft, plan.layout(), found.clone()).await?;
    }
    let (is_on_record, reached) = (survey.is_on_record(&found), survey.check_rows_are_reached(plan.layout(), &found));
    if reached.is_ok() || !is_on_record {
        return reached.map(|()| (draft, plan));
    }
    found.values_mut().for_each(|partitioner| *partitioner = Partitioner::Arbitrary);
    plan_with(node, draft, plan.layout(), found).await
}

async fn plan_with(
    node: &Node,
    draft: Draft,
    layout: &Layout,
    partitioners: Partitioners,
) -> Result<(Draft, Plan), ApiError> {
    let mut running = layout.clone();
    running.settings.partitioners = partitioners;
    draft.following(node, running, layout.catalog.clone(), Takeover::of_same_steps(layout)).await
}

/// Plans an adopted application as it last ran. The repartition topics that the lost cluster left tell which inputs it
/// had found to be misplaced.
async fn as_it_last_ran(
    node: &Node,
    mut draft: Draft,
    mut plan: Plan,
    catalog: &Catalog,
) -> Result<(Draft, Plan), ApiError> {
    let prefix = plan.layout().settings.internal_prefix();
    let generations = generations_left(plan.layout(), catalog)?;
    if !generations.is_empty() {
        let renamed = plan.with_generations(generations);
        (draft, plan) = plan_with(node, draft, renamed.layout(), Partitioners::new()).await?;
    }
    let unexplained = |plan: &Plan| {
        let left = catalog.keys().filter(|name| name.starts_with(&prefix) && name.ends_with(".repartition"));
        left.filter(|name| plan.layout().topic(name).is_none()).count()
    };
    for topic in plan.layout().catalog.clone().into_keys() {
        if unexplained(&plan) > 0 && plan.layout().stores_beside(&topic).next().is_some() {
            let mut partitioners = plan.layout().settings.partitioners.clone();
            partitioners.insert(topic, Partitioner::Arbitrary);
            let trial = plan_with(node, draft.clone(), plan.layout(), partitioners).await?;
            if unexplained(&trial.1) < unexplained(&plan) {
                (draft, plan) = trial;
            }
        }
    }
    Ok((draft, plan))
}

/// The versions whose rebuilds or reshards have named the internal topics that a lost cluster left.
fn generations_left(layout: &Layout, catalog: &Catalog) -> Result<BTreeMap<String, u32>, ApiError> {
    let (prefix, mut generations) = (layout.settings.internal_prefix(), BTreeMap::new());
    for topic in catalog.keys().filter(|topic| is_internal_topic(topic) && layout.topic(topic).is_none()) {
        let parts = topic.strip_prefix(&prefix).and_then(|own| own.strip_prefix('v')?.split_once('.'));
        let Some((Ok(version), name)) = parts.map(|(version, name)| (version.parse::<u32>(), name)) else { continue };
        if generations.insert(name.to_owned(), version).is_some() || catalog.contains_key(&format!("{prefix}{name}")) {
            return Err(conflict(format!(
                "`{topic}` has a twin of another version, so the cluster was lost during a rebuild or a reshard; \
                 delete the internal topics of the version that was not running, and adopt the other"
            )));
        }
    }
    Ok(generations)
}

struct PartitionerSurvey {
    earlier: Option<Layout>,
    /// The new version's layout, as planned for the partitioners that were known before.
    layout: Layout,
    catalog: Catalog,
    discard: Vec<String>,
}

impl PartitionerSurvey {
    fn partitioners(&self, log: &dyn Log) -> Result<Partitioners, ApiError> {
        let mut found = self.layout.settings.partitioners.clone();
        found.extend(self.earlier.iter().flat_map(|earlier| earlier.settings.partitioners.clone()));
        let is_open = |topic: &&TopicLayout| {
            matches!(topic.role, TopicRole::Input { .. } | TopicRole::Through)
                && self.layout.reads(&topic.name)
                && self.catalog.contains_key(&topic.name)
                && found.get(&topic.name) != Some(&Partitioner::Arbitrary)
        };
        let inputs: Vec<_> = self.layout.topics.iter().filter(is_open).collect();
        let fitting = self.fitting_inputs(log, &inputs).map_err(log_failure)?;
        for TopicLayout { name, .. } in inputs {
            if !found.contains_key(name) && fitting[name].contains(&Partitioner::Murmur2) {
                continue;
            }
            let (Some(earlier), Some(store)) = (&self.earlier, self.kept_beside(name).next()) else {
                found.insert(name.clone(), Partitioner::Arbitrary);
                continue;
            };
            let of_rows = match found.get(name) {
                Some(known) => vec![*known],
                None => self.fitting_rows(log, earlier, name).map_err(log_failure)?,
            };
            if of_rows.contains(&Partitioner::Murmur2) {
                found.insert(name.clone(), Partitioner::Arbitrary);
                continue;
            }
            let together = inputs_of(earlier, store);
            let fits = |partitioner: &Partitioner| {
                together.iter().all(|topic| fitting.get(topic).is_some_and(|fitting| fitting.contains(partitioner)))
            };
            // Rows that are known to lie by one partitioner can be moved to where a repartition seeks them.
            let moving = found.contains_key(name).then_some(Partitioner::Arbitrary);
            let partitioner = of_rows.into_iter().find(fits).or(moving).ok_or_else(|| self.stranded(store))?;
            found.extend(together.iter().map(|topic| (topic.clone(), partitioner)));
        }
        Ok(found)
    }

    /// For each topic, the partitioners that may have placed its next records and its newest ones.
    fn fitting_inputs(
        &self,
        log: &dyn Log,
        topics: &[&TopicLayout],
    ) -> Result<BTreeMap<String, Vec<Partitioner>>, LogError> {
        let (mut fitting, mut places) = (BTreeMap::new(), Vec::new());
        for topic @ TopicLayout { name, partitions, .. } in topics {
            // Added partitions leave a key's old records in one place and send its new ones to another.
            let has_grown = self.earlier.iter().any(|it| it.catalog.get(name).is_some_and(|had| had != partitions));
            fitting.insert(name.clone(), if has_grown { Vec::new() } else { KNOWN.to_vec() });
            let matters = self.layout.stores_beside(name).chain(self.kept_beside(name)).next().is_some();
            places.extend(places_of(&self.layout, topic).filter(|_| matters && *partitions > 1 && !has_grown));
        }
        let mut spans = self.split_at_committed(log, places)?;
        // Without rows to go on from, the topic may be read from its start again.
        let next = spans.iter().map(|(place, read, unread)| {
            let goes_on = self.kept_beside(&place.topic).next().is_some();
            (place.clone(), if goes_on { unread.start } else { read.start }..unread.end)
        });
        let next: Vec<_> = next.collect();
        spans.retain(|(_, read, unread)| read.start < unread.end);
        let newest = spans.into_iter().map(|(place, read, unread)| (place, last_of(read.start..unread.end)));
        let newest = newest.filter(|span| !next.contains(span)).collect();
        for spans in [next, newest] {
            sample::read(log, spans, |place, records| {
                let topic = self.layout.topic(&place.topic).expect("the places are the layout's");
                let left = fitting.get_mut(&topic.name).expect("each topic has an entry");
                left.retain(|partitioner| first_misplaced_key(topic, *partitioner, place, records).is_none());
            })?;
        }
        Ok(fitting)
    }

    /// The partitioners that may have placed the rows beside an input.
    fn fitting_rows(&self, log: &dyn Log, earlier: &Layout, input: &str) -> Result<Vec<Partitioner>, LogError> {
        let (mut fitting, mut has_looked) = (KNOWN.to_vec(), false);
        for store in self.kept_beside(input) {
            let changelog = store.changelog.as_ref().filter(|name| self.catalog.contains_key(*name));
            let (Some(placement), Some(changelog)) = (&store.placement, changelog.and_then(|it| earlier.topic(it)))
            else {
                continue;
            };
            let places: Vec<_> = places_of(earlier, changelog).collect();
            let spans = log.bounds(&places)?.into_iter().map(|bounds| bounds.start..bounds.end);
            let oldest: Vec<_> = places.into_iter().zip(spans).collect();
            let newest = oldest.iter().map(|(place, span)| (place.clone(), last_of(span.clone())));
            for spans in [newest.filter(|span| !oldest.contains(span)).collect(), oldest] {
                sample::read(log, spans, |place, changes| {
                    fitting.retain(|partitioner| rows_are_placed_by(placement, *partitioner, place.partition, changes));
                })?;
            }
            has_looked = true;
        }
        // Where no row's key can be hashed here, the records that were last processed stand for the rows.
        if let Some(topic) = earlier.topic(input).filter(|_| !has_looked) {
            let spans = self.split_at_committed(log, places_of(earlier, topic).collect())?;
            let judge = |place: &TopicPartition, records: &RecordBuffer| {
                fitting.retain(|partitioner| first_misplaced_key(topic, *partitioner, place, records).is_none());
            };
            sample::read(log, spans.into_iter().map(|(place, read, _)| (place, last_of(read))).collect(), judge)?;
        }
        Ok(fitting)
    }

    /// The offsets of each partition that the application has read, and those that it has not.
    fn split_at_committed(&self, log: &dyn Log, places: Vec<TopicPartition>) -> Result<Vec<Split>, LogError> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let committed = match self.earlier {
            Some(_) => log.committed(&self.layout.settings.application, &places)?,
            None => vec![None; places.len()],
        };
        let known = committed.into_iter().zip(log.bounds(&places)?);
        let split = places.into_iter().zip(known).map(|(place, (committed, bounds))| {
            let at = committed.map_or(bounds.start, |at| at.offset.min(bounds.end).max(bounds.start));
            (place, bounds.start..at, at..bounds.end)
        });
        Ok(split.collect())
    }

    /// The stores that go on with their rows, of the tasks that have read this topic so far.
    fn kept_beside(&self, topic: &str) -> impl Iterator<Item = &StoreLayout> {
        self.earlier.iter().flat_map(|earlier| earlier.stores_beside(topic)).filter(|store| self.is_kept(store))
    }

    fn is_kept(&self, StoreLayout { name, .. }: &StoreLayout) -> bool {
        let is_it = |gone: &String| gone == name || name.split('.').next() == Some(gone);
        self.layout.store(name).is_some() && !self.discard.iter().any(is_it)
    }

    /// Whether the running version knows each partitioner that has placed rows, which a reshard needs to move them.
    fn is_on_record(&self, found: &Partitioners) -> bool {
        let known = |topic| self.earlier.as_ref().map(|earlier| earlier.settings.partitioner_of(topic));
        found.iter().all(|(topic, it)| *it == Partitioner::Arbitrary || known(topic) == Some(*it))
    }

    /// Refuses a plan whose records would miss their rows: rows that another partitioner placed are found only by
    /// records that it places too.
    fn check_rows_are_reached(&self, planned: &Layout, found: &Partitioners) -> Result<(), ApiError> {
        for (topic, partitioner) in found.iter().filter(|(_, partitioner)| **partitioner != Partitioner::Arbitrary) {
            for store in self.kept_beside(topic) {
                let inputs = planned.store(&store.name).map_or(&[][..], |store| inputs_of(planned, store));
                if inputs.iter().any(|input| found.get(input) != Some(partitioner)) {
                    return Err(self.stranded(store));
                }
            }
        }
        Ok(())
    }

    fn stranded(&self, store: &StoreLayout) -> ApiError {
        conflict(format!(
            "the rows of `{}` lie where another partitioner than Java's put their keys, and not all records that \
             are to reach them are placed alike, so going on would split or miss them; `submit --rebuild` or \
             `rillway reset {} --to earliest` builds the stores again from what the inputs still hold",
            store.name, self.layout.settings.application
        ))
    }
}

type Split = (TopicPartition, Range<Offset>, Range<Offset>);

/// The topics that the store's tasks read.
fn inputs_of<'a>(layout: &'a Layout, store: &StoreLayout) -> &'a [String] {
    store.sub_topology.map_or(&[], |index| &layout.sub_topologies[index].inputs)
}

fn last_of(span: Range<Offset>) -> Range<Offset> {
    span.start.max(Offset(span.end.0 - sample::RECORDS as i64))..span.end
}
