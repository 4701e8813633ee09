//! Keeps a topology within the token that submits it.
//!
//! What a topology names is checked here. What it finds or computes later, by a pattern or `topic_expr`, is bounded by
//! the token's topics, which are recorded with the version as its `topic_scope`.

use rillway_plan::{Allowed, Body, Function, Layout, Source, Topics, Work};
use rillway_proto::access::{Caller, ScopedToken};
use rillway_proto::admin::ApiError;
use rillway_proto::cluster::AppSpec;

use crate::cluster::App;
use crate::planning::Draft;

/// Refuses a draft that names anything beyond the caller's token, before anything about it is looked up.
pub fn check(caller: &Caller, draft: &Draft, from_group: Option<&str>) -> Result<(), ApiError> {
    let Some(token) = caller.scope() else { return Ok(()) };
    caller.require_application(draft.application())?;
    from_group.map_or(Ok(()), |group| token.require("consumer group", &token.applications, group))?;
    let plan = draft.plan_offline()?;
    check_uses(token, plan.layout(), &plan.logical.graph.functions)
}

/// Bounds a draft by the caller's topics. A caller without bounds keeps those of the running version, so that an
/// operator who edits or rolls back a team's application does not open other teams' topics to it.
pub fn bound(caller: &Caller, draft: Draft, running: Option<&App>) -> Draft {
    let inherited = || running?.spec.layout().settings.topic_scope.clone();
    draft.with_topic_scope(caller.scope().map(|token| token.topics.clone()).or_else(inherited))
}

/// For a command that makes a running version read and write again. Someone with more rights may have submitted it.
pub fn check_running(caller: &Caller, running: &AppSpec) -> Result<(), ApiError> {
    let Some(token) = caller.scope() else { return Ok(()) };
    let layout = running.layout();
    let mut nodes = layout.sub_topologies.iter().flat_map(|part| &part.nodes);
    let computes_topics = nodes.any(|node| node.kind == rillway_plan::NodeKind::Sink && node.writes.is_none());
    let mut written = running.plan.current().into_iter().flat_map(|plan| &plan.logical.graph.nodes);
    let finds_topics = written.any(|it| matches!(it.work, Work::Source(Source { topics: Topics::Matching(_), .. }, _)));
    let is_bounded =
        layout.settings.topic_scope.as_ref().is_some_and(|own| own.0.iter().all(|it| token.topics.0.contains(it)));
    if (computes_topics || finds_topics) && !is_bounded {
        return Err(token.refusal(
            "does not bound the topics that this version finds or computes; submit it with that token first",
        ));
    }
    check_uses(token, layout, running.plan.current().map_or(&[], |plan| &plan.logical.graph.functions))
}

fn check_uses(token: &ScopedToken, layout: &Layout, functions: &[Function]) -> Result<(), ApiError> {
    // Without a prefix, internal topics start with the application's name, and so are nobody else's. With one, the name
    // `PREFIX.APP.*` stands for all that it may ever have.
    let prefix =
        layout.settings.internal_topics.prefix.as_ref().map(|_| format!("{}*", layout.settings.internal_prefix()));
    let named = layout.topics.iter().filter(|topic| prefix.is_some() || !topic.role.is_internal());
    prefix
        .iter()
        .chain(named.map(|topic| &topic.name))
        .try_for_each(|topic| token.require("topic", &token.topics, topic))?;
    let http = token.allow_http.iter().filter_map(|prefix| prefix.parse().ok()).collect();
    let allowed = Allowed { python: token.allow_python, http };
    match functions.iter().find(|function| allowed.missing_flags(std::slice::from_ref(function)).is_some()) {
        Some(Function { name, body, .. }) => {
            let flag = if matches!(body, Body::Python { .. }) { "--allow-python" } else { "--allow-http" };
            Err(token.refusal(format_args!("does not allow the function `{name}`; that takes a token with {flag}")))
        }
        None => Ok(()),
    }
}
