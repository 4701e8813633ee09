//! Findings about the application as a whole, and about tasks that do not run as they should.

use std::collections::BTreeMap;

use rillway_proto::admin::diagnosis::{AppLive, Cause, Fate, Finding, Health, Neighbour, Obstacle, TaskLive};
use rillway_proto::admin::{AppState, TaskState};
use rillway_proto::cluster::{AppSpec, Definition};

use super::{finding, words};

pub fn findings(live: &AppLive, spec: &AppSpec) -> Vec<Finding> {
    let mut findings = Vec::from_iter(of_state(live, spec));
    if matches!(live.summary.state, AppState::Deleting | AppState::Waiting | AppState::Upgrading) {
        return findings;
    }
    // Tasks often share a trouble, as they share a producer or a broker.
    let mut groups = BTreeMap::<(Cause, &str), Vec<&TaskLive>>::new();
    for task in &live.tasks {
        let warnings = task.status.figures.warnings.iter().map(|warning| (Cause::Warning, warning.as_str()));
        problem_of(task).into_iter().chain(warnings).for_each(|key| groups.entry(key).or_default().push(task));
    }
    findings.extend(groups.into_iter().map(|((cause, text), tasks)| of_tasks(live, spec, cause, text, &tasks)));
    findings.extend(
        live.lag_growth
            .filter(|_| !findings.iter().any(|it| it.cause == Cause::Paused))
            .map(|growth| falling_behind(live, growth)),
    );
    findings.extend(shared_thread(live));
    findings
}

/// Names the application that takes the most of a thread which this one runs on. It is only a note, as the thread's
/// time is shared fairly.
fn shared_thread(live: &AppLive) -> Option<Finding> {
    let running = live.tasks.iter().filter(|task| task.status.state == TaskState::Running);
    let shared = running.filter_map(|task| Some((task, task.neighbour.as_ref()?)));
    let (task, Neighbour { application, percent }) = shared.max_by_key(|(_, neighbour)| neighbour.percent)?;
    let name = &task.status.name;
    let other =
        if application.is_empty() { "another application".into() } else { format!("the application `{application}`") };
    let message = format!("Task {name} shares its thread with {other}, which takes {percent}% of it.");
    let advice =
        "Applications that have work get equal time on a thread. If that is too little, add threads or workers.";
    Some(Finding { task: Some(name.clone()), ..finding(Cause::SharedThread, Health::Healthy, message, Some(advice)) })
}

fn of_state(live: &AppLive, spec: &AppSpec) -> Option<Finding> {
    let summary = &live.summary;
    let is_a_tasks =
        |text: &String| live.tasks.iter().flat_map(|task| &task.status.trouble).any(|own| text.ends_with(own));
    let has_functions = spec.plan.current().is_some_and(|plan| !plan.logical.graph.functions.is_empty());
    Some(match (summary.state, &spec.definition) {
        (AppState::Deleting, _) => match &summary.trouble {
            Some(trouble) => {
                finding(Cause::Deleting, Health::Failing, format!("Its deletion is held up: {trouble}."), None)
            }
            None => finding(Cause::Deleting, Health::Waiting, "It is being deleted.".into(), None),
        },
        (AppState::Paused, _) => match &summary.trouble {
            Some(trouble) => finding(Cause::Paused, Health::Failing, format!("It takes no input: {trouble}."), None),
            None => {
                finding(Cause::Paused, Health::Waiting, "It is paused.".into(), Some("`rillway resume` lets it go on."))
            }
        },
        (AppState::Upgrading, _) => {
            let delay = summary.trouble.as_ref().map_or_else(String::new, |trouble| format!(", but {trouble}"));
            finding(Cause::Upgrading, Health::Waiting, format!("A new version is taking over{delay}."), None)
        }
        (AppState::Waiting, Definition::Rust { version }) => finding(
            Cause::TopologyNotHeld,
            Health::Failing,
            format!("No worker holds version {version:?} of this Rust topology."),
            Some(
                "Run `worker` from the binary that this version is compiled into. `rillway workers` shows what each worker holds.",
            ),
        ),
        (AppState::Waiting, _) if let Some(why) = summary.trouble.as_ref().filter(|_| has_functions) => {
            finding(Cause::NoWorker, Health::Failing, format!("It waits: {why}."), None)
        }
        (AppState::Waiting, _) => finding(
            Cause::NoWorker,
            Health::Failing,
            "No worker can take its tasks.".into(),
            Some("Start one with `rillway worker`. A drained worker gets no tasks until it is restarted."),
        ),
        _ => {
            let trouble = summary.trouble.as_ref().filter(|trouble| !is_a_tasks(trouble))?;
            finding(Cause::Trouble, Health::Failing, format!("It is in trouble: {trouble}."), None)
        }
    })
}

fn problem_of(task: &TaskLive) -> Option<(Cause, &str)> {
    let status = &task.status;
    let cause = match (status.state, task.obstacle) {
        (TaskState::Failed, _) => Cause::FailedRecord,
        (_, Some(Obstacle::OutputRefused)) => Cause::OutputRefused,
        (_, Some(Obstacle::InputUnreadable | Obstacle::MisplacedKey)) => Cause::InputUnreadable,
        _ if status.trouble.is_some() => Cause::Trouble,
        (TaskState::Running | TaskState::Releasing, _) => return None,
        (state, _) if state == TaskState::Restoring || status.figures.restore_lag > 0 => Cause::Restoring,
        _ => Cause::Starting,
    };
    Some((cause, status.trouble.as_deref().unwrap_or_default()))
}

fn of_tasks(live: &AppLive, spec: &AppSpec, cause: Cause, text: &str, tasks: &[&TaskLive]) -> Finding {
    let first = &tasks[0].status;
    let who = words::tasks(&first.name, tasks.len());
    let (is, mut node) = (if tasks.len() == 1 { "is" } else { "are" }, None);
    let (health, message, advice) = match cause {
        Cause::FailedRecord => {
            let error = live.errors.iter().find(|error| error.task == first.name && error.fate == Fate::Stopped);
            let mut own = live.nodes.iter().filter(|node| node.sub_topology == first.sub_topology);
            node = error.and_then(|error| own.find(|node| node.name == error.node)).map(|node| node.id);
            let is_global = |name: &String| spec.layout().store(name).is_some_and(|store| store.sub_topology.is_none());
            let mut stops =
                live.errors.iter().filter(|error| error.fate == Fate::Stopped && text.ends_with(&error.cause));
            let advice = match stops.any(|error| is_global(&error.node)) {
                true => {
                    "Each worker reads a global table anew, so the record cannot be skipped once. Submit the topology with `on_error: skip`, or with formats that read the record."
                }
                false => {
                    "`rillway skip` passes over this record. Or submit a topology that handles it, or has another `on_error`."
                }
            };
            // The message of a loss in Kafka has its own ways out.
            (Health::Failing, format!("{who} stopped: {text}."), Some(advice).filter(|_| !tasks[0].suspects_loss))
        }
        Cause::OutputRefused => {
            let advice =
                "Nothing is committed or lost meanwhile. It goes on by itself once the topic takes the records.";
            (Health::Failing, format!("{who} cannot write, as the output is refused: {text}."), Some(advice))
        }
        Cause::InputUnreadable => (Health::Failing, format!("{who} cannot read the input: {text}."), None),
        Cause::Warning => (Health::Degraded, format!("{who}: {text}."), None),
        Cause::Restoring => {
            let figures = || tasks.iter().map(|task| &task.status.figures);
            let done = figures().map(|it| it.restored).fold(0, u64::saturating_add);
            let progress = match figures().map(|it| it.restore_lag).fold(0, u64::saturating_add) {
                0 => String::new(),
                left => format!(": {done} changelog offsets are read, and {left} are to go"),
            };
            let advice =
                "It goes on by itself. With `standbys: 1`, a task that loses its worker has little to restore.";
            (Health::Waiting, format!("{who} {is} restoring state{progress}."), Some(advice))
        }
        Cause::Starting => {
            let advice = "`rillway events` says why tasks move.";
            (Health::Waiting, format!("{who} {is} not running yet ({}).", first.state), Some(advice))
        }
        _ => (Health::Failing, format!("{who} {is} in trouble: {text}."), None),
    };
    Finding { node, task: Some(first.name.clone()), ..finding(cause, health, message, advice) }
}

fn falling_behind(live: &AppLive, growth: f64) -> Finding {
    /// Above this share of a thread, a task cannot get much more.
    const SATURATED: f64 = 0.7;
    let (lag, growth) = (live.summary.lag.unwrap_or(0), words::rate(growth));
    let mut message = format!("It falls behind: its lag of {lag} offsets grows by {growth} a second.");
    let busiest = live.nodes.iter().filter(|node| node.busy > 0.0).max_by(|a, b| a.busy.total_cmp(&b.busy));
    if let Some(node) = busiest {
        message += &format!(" `{}` takes the most time.", node.name);
    }
    let advice = match live.tasks.iter().find(|task| task.busy > SATURATED) {
        Some(task) => format!(
            "Task {} fills a thread, so only more partitions or less work for each record help.",
            task.status.name
        ),
        None => "Add workers or threads if `rillway status` shows them busy. If not, look at the brokers.".into(),
    };
    Finding {
        node: busiest.map(|node| node.id),
        ..finding(Cause::FallingBehind, Health::Degraded, message, Some(&advice))
    }
}
