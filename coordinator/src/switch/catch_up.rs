//! Watches a shadow catch up with the running version, and tells how far it has come.
//!
//! The input waits while the shadow reads the last of it. So the leader times *passes*: it notes how far the shadow has
//! to read, and waits until it has. The swap begins when a pass is short, or no shorter than the one before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_log::{Log, LogError, fault_points};
use rillway_plan::TopicRole;
use rillway_proto::admin::{ApiError, Filled};
use rillway_proto::cluster::AppSpec;
use rillway_record::TopicPartition;
use tokio::time::sleep;

use super::shadow::goals;
use crate::cluster::Step;
use crate::leader::SWAP_TIMEOUT;
use crate::node::{Node, log_failure};
use crate::offsets::{Offsets, committed, ends, input_places, places_between};

const POLL_PAUSE: Duration = Duration::from_millis(100);

/// The lengths of a pass, beyond the commit interval, that is short, and that is too long to end in a swap.
const SHORT_PASS: Duration = Duration::from_millis(250);
const LONG_PASS: Duration = Duration::from_millis(SWAP_TIMEOUT as u64);

/// The longest wait before a swap that was broken off is tried again. Each try keeps the input waiting.
const MAX_BACKOFF_SECONDS: u64 = 60;

/// The time left goes by how the rest has shrunk in this long, at least and at most.
const RATE_OVER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

/// Where the two are, and where they have to get to.
struct Sample {
    /// For the shadow, and then for the running version in the topics that it writes for itself.
    reached: [Offsets; 2],
    goals: [Offsets; 2],
    filled: Filled,
}

pub async fn catch_up(node: &Node, step: Step) -> Result<(), ApiError> {
    let (started, mut pass, mut last_pass) = (Instant::now(), None::<(Instant, [Offsets; 2])>, Duration::MAX);
    let mut rests = Vec::<(Instant, u64)>::new();
    loop {
        let (running, shadow, setbacks) = {
            let cluster = node.raft.cluster();
            let found = cluster.at_step(step).and_then(|(app, rollout)| Some((app, cluster.shadow_of(app)?, rollout)));
            // The rollout has ended, so nothing comes of this job.
            let Some((app, shadow, rollout)) = found else { return Ok(()) };
            (app.spec.clone(), shadow.spec.clone(), rollout.setbacks)
        };
        let specs: [Arc<AppSpec>; 2] = [running.clone(), shadow.clone()];
        let Sample { reached, goals, mut filled } =
            node.on_log(move |log| sample(log, &specs[0], &specs[1]).map_err(log_failure)).await?;

        if filled.done > 0 {
            fault_points::reach("rollout-filling");
        }
        rests.retain(|(at, _)| at.elapsed() < RATE_OVER[1]);
        rests.push((Instant::now(), filled.total - filled.done));
        let ((since, before), rest) = (rests[0], filled.total - filled.done);
        let pace =
            (before > rest && since.elapsed() > RATE_OVER[0]).then(|| since.elapsed().div_f64((before - rest) as f64));
        filled.seconds_left = pace.map(|each| (each.as_secs_f64() * rest as f64).ceil() as u64);

        let (began, wanted) = pass.get_or_insert_with(|| (Instant::now(), goals.clone()));
        let [of_shadow, of_running] = [0, 1].map(|who| first_behind(&wanted[who], &reached[who]));
        let interval = [&running, &shadow].map(|spec| spec.layout().settings.commit_interval).into_iter().max();
        let took = began.elapsed().saturating_sub(interval.unwrap_or_default());
        let waits_for = of_running.as_ref().filter(|_| took > LONG_PASS).map(|place| {
            format!("version {} has yet to work off {place}, which it must before the swap", running.version)
        });
        let backoff = Duration::from_secs((2u64.saturating_pow(setbacks) - 1).min(MAX_BACKOFF_SECONDS));
        let put_off = (started.elapsed() < backoff).then(|| "the swap was put off; see `rillway events`".to_owned());
        node.inform(|leader, _| leader.set_filled(shadow.id, filled, waits_for.or(put_off)));

        if of_shadow.or(of_running).is_none() {
            // The records of one pass may still be in the next repartition topic, so it takes two.
            let has_settled = last_pass < LONG_PASS && (took < SHORT_PASS || (took < LONG_PASS && took >= last_pass));
            if has_settled && started.elapsed() >= backoff {
                return Ok(());
            }
            (pass, last_pass) = (Some((Instant::now(), goals)), took);
        }
        sleep(POLL_PAUSE).await;
    }
}

fn first_behind(goals: &Offsets, reached: &Offsets) -> Option<TopicPartition> {
    goals.iter().find(|(place, goal)| reached.get(place) < Some(goal)).map(|(place, _)| place.clone())
}

fn sample(log: &dyn Log, running: &AppSpec, shadow: &AppSpec) -> Result<Sample, LogError> {
    let offsets = |spec: &AppSpec, places| -> Result<Offsets, LogError> {
        Ok(committed(log, &spec.group(), places)?.into_iter().map(|(place, at)| (place, at.offset)).collect())
    };
    let (layout, between) = (shadow.layout(), places_between(running.layout()));
    let mut of_running = offsets(running, between.clone())?;
    let between = ends(log, between)?;
    // A version that has never run has committed nothing, but has nothing to work off either.
    between.keys().for_each(|place| _ = of_running.entry(place.clone()).or_default());

    let (reached, mut wanted) = (offsets(shadow, input_places(layout))?, goals(log, running, shadow)?);
    let is_read_whole = |place: &TopicPartition| {
        let is_trailed = shadow.shadow.as_ref().is_some_and(|it| it.trailed.contains(&*place.topic));
        let is_internal = layout.topic(&place.topic).is_some_and(|topic| topic.role.is_internal());
        !is_trailed && (is_internal || layout.feeds_a_store(&place.topic))
    };
    wanted.extend(ends(log, input_places(layout).into_iter().filter(is_read_whole).collect())?);

    let mut filled = Filled::default();
    for (place, goal) in &wanted {
        let start =
            shadow.start_offsets.iter().find(|(it, _)| it == place).map(|(_, start)| *start).unwrap_or_default();
        let at = reached.get(place).copied().unwrap_or(start).min(*goal);
        // What crosses a repartition is not known ahead, so only its backlog counts.
        let is_between = layout.topic(&place.topic).is_some_and(|it| matches!(it.role, TopicRole::Repartition { .. }));
        let done = if is_between { 0 } else { start.behind(at) };
        (filled.done, filled.total) = (filled.done + done, filled.total + done + at.behind(*goal));
    }
    Ok(Sample { reached: [reached, of_running], goals: [wanted, between], filled })
}
