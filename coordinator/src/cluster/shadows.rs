//! A *shadow* is a second set of tasks, which fills the next version's stores while the running version goes on.
//!
//! It is an [`App`] of its own, so its tasks are placed, moved and fenced like any others. The rollout of the running
//! version steers it, and deletes it when that ends. Users' commands and lists do not see it.

use std::sync::Arc;

use rillway_engine::runtime::BadRecord;
use rillway_plan::Layout;
use rillway_proto::AppId;
use rillway_proto::admin::Stage;
use rillway_proto::cluster::AppSpec;

use super::{App, Cluster};

impl Cluster {
    /// The applications that users know of.
    pub fn applications(&self) -> impl Iterator<Item = &App> {
        self.apps.values().filter(|app| app.spec.shadow.is_none())
    }

    pub fn shadow_of(&self, app: &App) -> Option<&App> {
        self.apps.get(&app.rollout.as_ref()?.shadow?)
    }

    /// The stage of the rollout that steers a version or a shadow.
    fn stage_of(&self, app: &App) -> Option<Stage> {
        app.spec.shadow.as_ref().map_or(Some(app), |shadow| self.apps.get(&shadow.of))?.stage()
    }

    /// Whether a rollout keeps all its tasks from running.
    pub fn is_stopping(&self, app: &App) -> bool {
        matches!(self.stage_of(app), Some(Stage::Stopping | Stage::Switching))
    }

    /// Whether a version or a shadow exists, and is neither being stopped nor deleted.
    pub fn is_at_work(&self, id: AppId) -> bool {
        self.apps.get(&id).is_some_and(|app| !app.deleting && !self.is_stopping(app))
    }

    pub(super) fn is_swapping(&self, app: &App) -> bool {
        (app.spec.shadow.is_some() || self.shadow_of(app).is_some())
            && self.stage_of(app).is_some_and(|stage| !stage.is_in_background())
    }

    /// Whether neither a version nor its shadow has a task with an owner.
    pub fn has_stopped_with_shadow(&self, app: &App) -> bool {
        self.has_stopped(app.spec.id) && self.shadow_of(app).is_none_or(|shadow| self.has_stopped(shadow.spec.id))
    }

    /// Makes a shadow of `running`, if a rollout wants it. It passes over the records that the user has skipped.
    pub(super) fn shadow_for(&self, spec: Arc<AppSpec>, running: AppId) -> Option<App> {
        let running = self.apps.get(&running).filter(|app| !app.deleting)?;
        let is_wanted = running.rollout.as_ref()?.shadow == Some(spec.id) && !self.apps.contains_key(&spec.id);
        let skips = running.skips.iter().filter(|it| matches!(it, BadRecord::Input { .. } | BadRecord::Held { .. }));
        is_wanted.then(|| App { skips: skips.cloned().collect(), ..App::new(spec, self.at) })
    }

    /// Deletes a shadow, and with it those internal topics of `unused` that the application has no use for by then.
    pub(super) fn end_shadow(&mut self, id: Option<AppId>, unused: &Layout) {
        let Some(shadow) = id.and_then(|id| self.apps.get_mut(&id)) else { return };
        let internal = unused.topics.iter().filter(|topic| topic.role.is_internal());
        shadow.leftovers = internal.map(|topic| topic.name.clone()).collect();
        let id = shadow.spec.id;
        self.stop_for_good(id);
    }
}
