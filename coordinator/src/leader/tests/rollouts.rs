use std::sync::Arc;

use rillway_plan::Physical;
use rillway_plan::edit::Switch;
use rillway_proto::admin::Stage;
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_proto::figures::Obstacle;
use rillway_proto::release::StoredPlan;
use rillway_record::Partitioner;

use super::script::Script;
use crate::cluster::{Change, Rollout};
use crate::fixtures::application;
use crate::leader::Job;

#[test]
fn only_a_rollout_that_lacks_workers_can_be_replaced() {
    let edited = AppSpec::clone(&application(2, &[2], 0));
    let unheld = AppSpec { definition: Definition::Rust { version: "2".into() }, ..edited.clone() };
    for (next, is_replaceable) in [(edited, false), (unheld, true)] {
        let (mut script, _) = Script::running(["a"], 2, 0);
        let app = *script.cluster.apps.keys().next().unwrap();
        assert!(script.cluster.admits_rollout(app));

        let rollout = Rollout::new(Arc::new(next), Switch::default(), "submitted".into(), false);
        script.apply([Change::RollOut { app, rollout: Box::new(rollout) }]);
        assert_eq!(script.cluster.apps[&app].rollout.as_ref().unwrap().stage, Stage::AwaitingWorkers);
        assert_eq!(script.cluster.admits_rollout(app), is_replaceable);
    }
}

#[test]
fn a_drain_that_a_misplaced_key_holds_up_gives_way_unless_its_version_moves_that_key() {
    for moves_keys in [false, true] {
        let (mut script, [worker]) = Script::running(["a"], 2, 0);
        let (app, mut next) = (*script.cluster.apps.keys().next().unwrap(), AppSpec::clone(&application(2, &[2], 0)));
        let mut plan = Physical::clone(next.plan.current().unwrap());
        plan.logical.settings.partitioners.extend(moves_keys.then(|| ("in".into(), Partitioner::Arbitrary)));
        next.plan = StoredPlan::Current(plan.into());
        let rollout = Rollout::new(Arc::new(next), Switch::default(), "submitted".into(), true);
        script.apply([Change::RollOut { app, rollout: Box::new(rollout) }]);
        script.holding_jobs = true;
        script.pass(100);
        for _ in 0..2 {
            let mut heartbeat = script.heartbeat_of(worker);
            heartbeat.tasks.iter_mut().for_each(|report| report.at_rest = true);
            heartbeat.tasks[0].detail.obstacle = Some(Obstacle::MisplacedKey);
            script.receive(heartbeat);
            let effects = script.decide();
            script.apply(effects.changes);
            for job in effects.jobs.into_iter().filter(|job| matches!(job, Job::AwaitDrain(_))) {
                script.leader.job_ended(job, script.now, Err("records remain".into()));
            }
        }
        assert_eq!(script.cluster.apps[&app].rollout.is_some(), moves_keys);
    }
}
