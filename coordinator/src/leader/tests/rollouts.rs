use std::sync::Arc;

use rillway_proto::admin::Stage;
use rillway_proto::cluster::{AppSpec, Definition};
use rillway_topology::upgrade::Switch;

use super::script::Script;
use crate::cluster::{Change, Rollout};
use crate::fixtures::application;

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
