use std::sync::Arc;

use rillway_fuzz::invent::invent;
use rillway_proto::cluster::{AppSpec, Registration};
use rillway_proto::release::{FirstLayout, FormatLevel};

use super::workers_are_ready;
use crate::cluster::{Change, Cluster, Command};
use crate::fixtures::{application, registration};
use crate::format_level::check_readable;

fn apply(cluster: &mut Cluster, change: Change) {
    cluster.apply(cluster.index + 1, Command { at: 0, changes: vec![change] });
}

fn outdated_application() -> Arc<AppSpec> {
    let mut random = fastrand::Rng::with_seed(0);
    let first = std::iter::repeat_with(|| invent::<FirstLayout>(&mut random)).flatten();
    let mut specs = first.map(|first| AppSpec { plan: first.into(), ..AppSpec::clone(&application(1, &[2], 0)) });
    let is_plain = |it: &AppSpec| {
        let rillway_plan::Settings { partitioners, generations, topic_scope, refiltered, .. } = &it.layout().settings;
        it.layout().sub_topologies.is_empty()
            && partitioners.is_empty()
            && generations.is_empty()
            && topic_scope.is_none()
            && refiltered.is_empty()
    };
    specs.find(is_plain).unwrap().into()
}

fn old_worker(name: &str, threads: u32) -> Change {
    Change::Register(Registration { holds: Vec::new(), ..registration(name, threads) })
}

#[test]
fn only_what_the_first_release_reads_is_recorded_until_the_level_is_raised() {
    let mut cluster = Cluster::default();
    apply(&mut cluster, old_worker("veteran", 1));
    let readable = [Change::Submit(outdated_application()), Change::Register(registration("recruit", 1))];
    assert!(check_readable(&cluster, &readable).is_ok());

    let unreadable = [Change::Submit(application(2, &[1], 0))];
    assert!(check_readable(&cluster, &unreadable).unwrap_err().message.contains("the workers, such as veteran"));
    apply(&mut cluster, Change::Raise(FormatLevel::CURRENT));
    assert!(check_readable(&cluster, &unreadable).is_ok());
}

#[test]
fn the_level_may_rise_once_new_workers_have_as_many_threads_as_old_ones() {
    let mut cluster = Cluster::default();
    apply(&mut cluster, Change::Submit(outdated_application()));
    for (change, is_ready) in [
        (old_worker("a", 2), false),
        (old_worker("b", 1), false),
        (old_worker("c", 1), false),
        (Change::Register(registration("b", 1)), false),
        (Change::Register(registration("c", 1)), true),
    ] {
        apply(&mut cluster, change);
        assert_eq!(workers_are_ready(&cluster), is_ready);
    }
}

#[test]
fn a_worker_runs_only_its_own_releases_plans() {
    let (mut cluster, specs) = (Cluster::default(), [outdated_application(), application(2, &[1], 0)]);
    specs.iter().for_each(|spec| apply(&mut cluster, Change::Submit(spec.clone())));
    apply(&mut cluster, old_worker("old", 1));
    apply(&mut cluster, Change::Register(registration("new", 1)));
    let runs = |name| specs.each_ref().map(|spec| cluster.worker_named(name).unwrap().1.can_run(spec));
    assert_eq!((runs("old"), runs("new")), ([true, false], [false, true]));
}
