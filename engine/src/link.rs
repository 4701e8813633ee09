//! Turns a plan into a [`Program`] by building its operators, sources and stores. The planner has made every decision.

use std::sync::Arc;

use rillway_functions::{Functions, Settings};
use rillway_plan::{
    Fold, Formula, Mistake, OnError, Op, Plan, PlannedNode, Reads, Return, SinkTopic, StoreId, Transform,
};
use rillway_record::Value;

use crate::func::Func;
use crate::linker::Linker;
use crate::operators;
use crate::runtime::{InputOrigin, InputPlan, Linked, Node, Program, StoreDef, SubTopology, View};

impl Program {
    /// Builds the plan's operators. It fails if the plan names a closure that it [was not given](Plan::with_code_of).
    /// The topology's own functions cannot be called.
    pub fn link(plan: &Plan) -> Result<Self, Mistake> {
        Self::link_with(plan, &Settings::default())
    }

    /// As [`Program::link`], with the functions that `settings` allow.
    pub fn link_with(plan: &Plan, settings: &Settings) -> Result<Self, Mistake> {
        let link = &mut Linker::new(&plan.logical.graph.code, &plan.logical.graph.fields);
        link.topic_scope.clone_from(&plan.logical.settings.topic_scope);
        let stores: Vec<_> = (0..plan.stores.len()).map(|id| store(plan, StoreId(id), link)).collect();
        let part = |(planned, returns): (&rillway_plan::SubTopology, Vec<Return>)| SubTopology {
            nodes: planned.nodes.iter().zip(returns).map(|(it, returns)| node(it, returns, plan, link)).collect(),
            inputs: planned.inputs.iter().map(|it| input(it, planned, link)).collect(),
            planned: planned.clone(),
        };
        let sub_topologies = plan.sub_topologies.iter().zip(plan.returns()).map(part).collect();
        let of_topics =
            plan.topics.iter().map(|it| (it.name.clone(), it.formats.as_ref().map(|own| link.formats(own, &it.name))));
        let formats = of_topics.collect();
        let mut sinks = plan.nodes().filter_map(|node| node.step.sink());
        let computed =
            sinks.find(|it| matches!(it.topic, SinkTopic::Computed(_))).map(|it| link.formats(&it.formats, ""));
        let (fields, watches) = (link.fields[..].into(), std::mem::take(&mut link.watches));
        let functions = Functions::new(&plan.logical.graph.functions, settings);
        let linked =
            Linked { plan: plan.clone(), sub_topologies, stores, fields, formats, computed, watches, functions };
        link.failure.take().map_or(Ok(Self(Arc::new(linked))), Err)
    }
}

/// Tells the watches which source or pipeline is being linked, so that their warnings can name it.
fn enter(node: &PlannedNode, link: &mut Linker<'_>) {
    link.watches.place = node.name.split('/').next().map(String::from);
}

fn node(planned: &PlannedNode, returns: Return, plan: &Plan, link: &mut Linker<'_>) -> Node {
    enter(planned, link);
    let mut view = |view: &rillway_plan::View| View {
        store: view.store,
        transforms: view.transforms.iter().map(|it| link.unwatched(|link| operators::transform(it, link))).collect(),
    };
    let views = planned.views.iter().map(|it| it.as_ref().map(&mut view)).collect();
    // The task registers these formats' schemas before it reads a record, so the operator must share them.
    let written = match planned.step.op() {
        Op::Sink(sink) | Op::Encode { sink, .. } if let SinkTopic::Named(topic) = &sink.topic => {
            Some(link.formats(&sink.formats, topic))
        }
        _ => None,
    };
    Node {
        make: operators::factory(planned, written.clone(), plan, link),
        views,
        fits_keys_to: planned.fits_keys_to.as_ref().map(|format| link.format(format)),
        written,
        returns: if let OnError::DeadLetter(_) = plan.logical.settings.on_error { returns } else { Return::Never },
        planned: planned.clone(),
    }
}

fn input(planned: &rillway_plan::InputPlan, part: &rillway_plan::SubTopology, link: &mut Linker<'_>) -> InputPlan {
    let node = &part.nodes[planned.node];
    enter(node, link);
    let origin = match &node.reads {
        Some(Reads::Topics { source, .. }) => InputOrigin::User(link.source(source, &planned.topic)),
        _ => InputOrigin::Repartition,
    };
    let shares_pages = matches!(origin, InputOrigin::User(_)) && !part.keeps_values_of(planned.node);
    InputPlan { planned: planned.clone(), origin, shares_pages }
}

fn store(plan: &Plan, id: StoreId, link: &mut Linker<'_>) -> StoreDef {
    let planned = &plan.stores[id.0];
    let (mut present, mut finals, mut settles) = (None, None, false);
    match plan.writer_of(id).map(|(_, step)| step.op()) {
        Some(Op::Aggregate(aggregate)) => {
            if let Fold::Fields(fields) = &aggregate.fold {
                present = Some(link.value(&Formula::Results(fields.clone())));
            }
            finals = aggregate.windows.map(|kept| kept.windows).filter(|windows| windows.finals_only);
            settles = aggregate.windows.is_some();
        }
        // Their rows are lists that start with a record's value, or with a group's last result.
        Some(Op::Sort(_) | Op::Match(_) | Op::Over(_)) => {
            present = Some(link.value(&Formula::sql("value[1]", &[rillway_expr::Variable::Value])));
        }
        Some(Op::JoinTables(joined) | Op::Resolve(joined)) => settles = joined.settles_after.is_some(),
        _ => {}
    }
    let present = shown(plan, id, link).or(present);
    let global = planned.global.as_ref().map(|source| link.source(source, &source.topics.to_string()));
    let key_format = planned.key_format().map(|format| link.format(format));
    StoreDef { name: planned.name().clone(), shape: planned.shape.into(), present, finals, settles, key_format, global }
}

/// Takes a store's row through the filters and maps behind the store, if the last of those is to be shown in its place.
fn shown(plan: &Plan, id: StoreId, link: &mut Linker<'_>) -> Option<Func<Value>> {
    let nodes = &plan.sub_topologies[plan.writer_of(id)?.0].nodes;
    let (mut node, mut chain) = (nodes.iter().find(|node| node.step.table() == Some(id))?, Vec::new());
    while !matches!(chain.last(), Some(Transform::Map(Formula::Shown(_)))) {
        node = node.children.iter().map(|(child, _)| &nodes[*child]).find(|child| child.step.transform().is_some())?;
        chain.extend(node.step.transform().cloned());
    }
    let chain = Vec::from_iter(chain.iter().map(|it| link.unwatched(|link| operators::transform(it, link))));
    Some(Func::new(move |scope| {
        chain.iter().try_fold(scope.value.clone(), |row, it| it.apply(scope.key, &row, scope.timestamp))
    }))
}
