//! Why a submission may be refused. Nothing here changes anything.

use std::collections::BTreeSet;
use std::time::Duration;

use rillway_log::{Log, LogError, ProducerOptions, Transaction};
use rillway_plan::{Catalog, Layout, Op, Plan, TopicLayout, TopicRole};
use rillway_proto::admin::{ApiError, ErrorKind, MAX_PARTITIONS};
use rillway_proto::cluster::AppSpec;
use rillway_record::{check_name, check_topic, did_you_mean};
use uuid::Uuid;

use super::{conflict, existing};
use crate::cluster::{App, Cluster, MAX_APPLICATIONS, MAX_TASKS};
use crate::format_level;
use crate::node::log_failure;
use crate::offsets::{input_places, partitions_of, places_of};

/// An application is one Raft entry, and all of them are part of one snapshot.
const MAX_APPLICATION_BYTES: usize = 4 << 20;
const MAX_CLUSTER_BYTES: usize = 24 << 20;
const MAX_SUB_TOPOLOGY_NAME: usize = 300;

/// Checks a layout's names and counts. A Rust topology's logical plan comes from the client, so they are not taken for
/// granted.
pub fn well_formed(layout: &Layout, catalog: &Catalog) -> Result<(), ApiError> {
    let invalid = |message: String| ApiError::new(ErrorKind::Invalid, message);
    let application = &layout.settings.application;
    check_name(application).map_err(|error| invalid(error.to_string()))?;
    layout.settings.internal_topics.check().map_err(|error| invalid(error.to_string()))?;
    let (prefix, mut names) = (layout.settings.internal_prefix(), BTreeSet::new());
    for topic in &layout.topics {
        let (name, planned) = (&topic.name, partitions_of(layout, topic));
        check_topic(name).map_err(|error| invalid(error.to_string()))?;
        if topic.role.is_internal() {
            topic.options.check().map_err(|error| invalid(error.to_string()))?;
        }
        let problem = match catalog.get(name) {
            _ if !names.insert(name) => "is listed twice".to_owned(),
            _ if topic.role.is_internal() && !name.starts_with(&prefix) => {
                format!("is internal, so its name must begin with `{prefix}`")
            }
            None if matches!(topic.role, TopicRole::Input { .. }) => {
                format!("does not exist{}", did_you_mean(name, catalog.keys().map(String::as_str)))
            }
            None if !(1..=MAX_PARTITIONS).contains(&planned) => {
                format!("would have {planned} partitions; the limits are 1 and {MAX_PARTITIONS}")
            }
            Some(actual) if *actual != planned && topic.role.is_internal() => {
                return Err(conflict(format!(
                    "the internal topic `{name}` exists with {actual} partitions, but the plan needs {planned}; \
                     delete it, ask for that count with `repartition`, or choose another name for the application"
                )));
            }
            Some(actual) if *actual != planned => format!("has {actual} partitions, but the plan is for {planned}"),
            _ => continue,
        };
        return Err(invalid(format!("topic `{name}` {problem}")));
    }
    match layout.sub_topologies.iter().all(|sub| sub.tasks > 0 && sub.name.len() <= MAX_SUB_TOPOLOGY_NAME) {
        true => Ok(()),
        false => Err(invalid("the plan has a part without tasks, or with too long a name".into())),
    }
}

/// Checks the application against the others, and against the cluster's limits.
pub fn fits(cluster: &Cluster, spec: &AppSpec) -> Result<(), ApiError> {
    format_level::require_current(cluster)?;
    // Without any worker it waits, as every application does, and its status names the flags.
    if let Some(flags) = cluster.missing_flags(spec).filter(|_| !cluster.workers.is_empty()) {
        return Err(conflict(format!("no worker may call its functions; start the workers with {flags}")));
    }
    let too_large = |message: String| Err(ApiError::new(ErrorKind::TooLarge, message));
    let tasks: u64 = spec.layout().sub_topologies.iter().map(|sub| u64::from(sub.tasks)).sum();
    let size = size_of(spec);
    let others = || cluster.applications().filter(|app| app.spec.life != spec.life);
    // A shadow's tasks come on top of the running version's.
    let beside = cluster.apps.values().filter(|app| app.spec.life != spec.life || spec.shadow.is_some());
    let other_tasks = beside.map(|app| cluster.tasks_of(app.spec.id).count() as u64).sum::<u64>();
    if others().count() >= MAX_APPLICATIONS {
        return too_large(format!("the cluster has {MAX_APPLICATIONS} applications, which is the limit"));
    } else if tasks + other_tasks > MAX_TASKS as u64 {
        return too_large(format!("its {tasks} tasks would take the cluster past its limit of {MAX_TASKS}"));
    } else if size > MAX_APPLICATION_BYTES {
        return too_large(format!("its plan takes {size} bytes, and the limit is {MAX_APPLICATION_BYTES}"));
    } else if size + cluster.apps.values().map(stored_size).sum::<usize>() > MAX_CLUSTER_BYTES {
        return too_large(format!("the cluster's plans would take more than their limit of {MAX_CLUSTER_BYTES} bytes"));
    }
    let is_written = |topic: &TopicLayout| !matches!(topic.role, TopicRole::Input { .. });
    for other in others() {
        for ours in spec.layout().topics.iter().filter(|topic| is_written(topic)) {
            let theirs = other.spec.layout().topic(&ours.name).filter(|topic| is_written(topic));
            if theirs.is_some_and(|theirs| theirs.role.is_internal() || ours.role.is_internal()) {
                return Err(conflict(format!(
                    "{} writes to topic `{}` too, and an internal topic can have only one writer",
                    mention(other, spec.layout()),
                    ours.name
                )));
            }
        }
    }
    Ok(())
}

/// Names another application, unless that would tell one team of another's.
fn mention(other: &App, to: &Layout) -> String {
    let scope = &to.settings.topic_scope;
    if scope.is_none() || *scope == other.spec.layout().settings.topic_scope {
        format!("application `{}`", other.name())
    } else {
        "another application".into()
    }
}

/// Refuses a second writer of a table's topic, as the two would overwrite each other's rows. An output that the running
/// version has already was allowed before.
pub fn sole_writer_of_tables(cluster: &Cluster, layout: &Layout, shared: &[String]) -> Result<(), ApiError> {
    let is_output = |topic: &&TopicLayout| matches!(topic.role, TopicRole::Output | TopicRole::Through);
    let (name, own) = (&layout.settings.application, cluster.app_named(&layout.settings.application));
    let is_allowed = |topic: &TopicLayout| {
        shared.contains(&topic.name)
            || own.and_then(|app| app.spec.layout().topic(&topic.name)).filter(is_output).is_some()
    };
    for ours in layout.topics.iter().filter(is_output).filter(|topic| !is_allowed(topic)) {
        let clashes = |other: &&App| {
            let specs = [&other.spec].into_iter().chain(other.rollout.as_ref().map(|rollout| &rollout.next));
            let mut theirs = specs.filter_map(|spec| spec.layout().topic(&ours.name)).filter(is_output);
            theirs.any(|theirs| ours.options.is_compacted() || theirs.options.is_compacted())
        };
        if let Some(other) = cluster.applications().filter(|app| app.name() != name && !app.deleting).find(clashes) {
            return Err(conflict(format!(
                "{} writes to `{topic}` too, and as that topic holds a table, each would overwrite the \
                 other's rows; write to another topic, or if their keys differ, pass --share-output {topic}",
                mention(other, layout),
                topic = ours.name
            )));
        }
    }
    Ok(())
}

/// Refuses a topic that is read back in order if its brokers overwrite timestamps, since the plan recognises its own
/// records by those.
pub fn timestamps_are_kept(log: &dyn Log, plan: &Plan, catalog: &Catalog) -> Result<(), ApiError> {
    for node in plan.nodes() {
        if let Op::ReadBack { topic, .. } = node.step.op()
            && catalog.contains_key(topic)
            && let settings = log.topic_settings(topic).map_err(log_failure)?
            && settings.other.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime")
        {
            return Err(conflict(format!(
                "`{topic}` is read back in order, but its brokers overwrite the timestamps that give that order; \
                 set `message.timestamp.type=CreateTime` on it"
            )));
        }
    }
    Ok(())
}

fn stored_size(app: &App) -> usize {
    let history = serde_json::to_vec(&app.versions).map_or(0, |json| json.len());
    history + size_of(&app.spec) + app.rollout.as_ref().map_or(0, |rollout| size_of(&rollout.next))
}

/// An upper bound on what Raft stores for it, start offsets and copied offsets included.
fn size_of(spec: &AppSpec) -> usize {
    let layout = spec.layout();
    let offsets = layout.topics.iter().map(|topic| 2 * partitions_of(layout, topic) as usize * (topic.name.len() + 16));
    serde_json::to_vec(&(&spec.definition, &spec.plan)).map_or(0, |json| json.len()) + offsets.sum::<usize>()
}

/// Refuses a consumer group that has members, by opening a transactional producer for it. So the user hears now what
/// workers would only run into later. It writes nothing.
pub fn group_is_free(log: &dyn Log, cluster: Uuid, group: &str) -> Result<(), ApiError> {
    let id = format!("rillway-{cluster}-probe");
    let transaction = Transaction { id, group: group.into(), timeout: Duration::from_secs(10) };
    let options =
        ProducerOptions { name: "rillway-probe".into(), transaction: Some(transaction), buffer_bytes: 1 << 20 };
    log.producer(options).map(drop).map_err(|error| match error {
        LogError::Refused(reason) => conflict(reason),
        error => log_failure(error),
    })
}

/// Refuses offsets and internal topics that exist already, unless they are to be adopted. Deleting an application
/// removes its own, so these belong to another cluster, to Kafka Streams, or to a cluster that lost its coordinators.
pub fn leftovers(log: &dyn Log, layout: &Layout, catalog: &Catalog, adopt: bool) -> Result<(), ApiError> {
    let name = &layout.settings.application;
    let advice = "if nothing else runs it, submit with --adopt to go on from there; or else choose another name";
    let places = input_places(layout);
    let committed = log.committed(name, &places).map_err(log_failure)?;
    if let Some((place, _)) = places.iter().zip(committed).find(|(_, committed)| committed.is_some() && !adopt) {
        return Err(conflict(format!(
            "the consumer group `{name}` has an offset for {place}, which this cluster did not commit; {advice}"
        )));
    }
    for topic in layout.topics.iter().filter(|topic| topic.role.is_internal() && catalog.contains_key(&topic.name)) {
        can_be_used(log, layout, topic, (!adopt).then_some(advice))?;
    }
    Ok(())
}

/// Checks the internal topics that `next` adds, if they exist already.
pub fn new_internal_topics(log: &dyn Log, running: &Layout, next: &Layout, catalog: &Catalog) -> Result<(), ApiError> {
    let added = next.topics.iter().filter(|topic| topic.role.is_internal() && running.topic(&topic.name).is_none());
    added
        .filter(|topic| catalog.contains_key(&topic.name))
        .try_for_each(|topic| can_be_used(log, next, topic, Some("delete it")))
}

/// Checks an existing internal topic's settings. With `if_written`, which is the advice to give otherwise, the topic
/// must also be empty.
fn can_be_used(log: &dyn Log, layout: &Layout, topic: &TopicLayout, if_written: Option<&str>) -> Result<(), ApiError> {
    let bounds = log.bounds(&places_of(layout, topic).collect::<Vec<_>>()).map_err(log_failure)?;
    let flaw = match if_written.filter(|_| bounds.iter().any(|bounds| bounds.end.0 > 0)) {
        Some(advice) => Some(format!("was written by an earlier `{}`; {advice}", layout.settings.application)),
        None => existing::flaw(topic, &log.topic_settings(&topic.name).map_err(log_failure)?),
    };
    flaw.map_or(Ok(()), |flaw| Err(conflict(format!("the internal topic `{}` {flaw}", topic.name))))
}
