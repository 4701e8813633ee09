//! Which of an application's dead letters have been redriven, and which are being.
//!
//! Tasks commit how far they are with their offsets. Another version has other tasks, so none can begin to take over
//! while a redrive is under way.

use std::collections::BTreeMap;

use rillway_proto::AppId;
use rillway_proto::admin::RedriveOutcome;
use rillway_proto::cluster::Redrive;
use rillway_record::{Offset, TopicPartition};
use serde::{Deserialize, Serialize};

use super::Cluster;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Redrives {
    pub open: Option<Redrive>,
    /// How many have ended, and what came of the last, unless a reset broke it off.
    pub ended: u32,
    pub outcome: Option<RedriveOutcome>,
    /// The first letter of each partition that none has covered, and the id of the topic that those offsets belong to.
    pub next: BTreeMap<TopicPartition, Offset>,
    pub topic_ids: BTreeMap<String, u128>,
}

impl Cluster {
    pub(super) fn begin_redrive(&mut self, id: AppId, redrive: Redrive, topic_id: u128) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| app.rollout.is_none() && !app.deleting) else { return };
        if app.redrives.open.is_some() || redrive.number != app.redrives.ended + 1 {
            return;
        }
        for (place, offsets) in &redrive.letters {
            app.redrives.next.insert(place.clone(), offsets.end);
            app.redrives.topic_ids.insert(place.topic.to_string(), topic_id);
        }
        app.redrives.open = Some(redrive);
        let message = format!("The dead letters of {} are being redriven.", app.name());
        self.announce(id, message);
    }

    pub(super) fn end_redrive(&mut self, id: AppId, number: u32, outcome: RedriveOutcome) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if app.redrives.open.take_if(|open| open.number == number).is_some() {
            (app.redrives.ended, app.redrives.outcome) = (number, Some(outcome));
            let message = format!("The dead letters of {} were redriven: {outcome}.", app.name());
            self.announce(id, message);
        }
    }
}
