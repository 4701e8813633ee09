//! Builds each [`Op`] of a plan. An operator of a few lines stands in [`factory`], and any other has a file.

mod aggregate;
mod bundle;
mod flat_map;
mod group_by;
mod held;
mod join;
mod map;
mod multisets;
pub mod processor;
mod project;
mod read_back;
mod repartition;
mod sequence;
mod shadow;
mod sink;
mod suppress;
mod table;
mod table_transform;
mod window_expiry;

use std::sync::Arc;

use rillway_plan::{Op, Plan, PlannedNode};
use rillway_record::time::event_time;
use rillway_record::{DataError, Formats, Record};

pub(crate) use self::table_transform::transform;
use crate::func::Func;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Factory, Failure, Operator, Rewrite};
use crate::source::in_range;

/// Builds a node's operator. `written` has the formats of the topic that it writes, if that has a fixed name.
pub(crate) fn factory(node: &PlannedNode, written: Option<Formats>, plan: &Plan, link: &mut Linker<'_>) -> Factory {
    match node.step.op() {
        Op::Source | Op::Merge | Op::InOrder => keeping(|_, _| Ok(true)),
        Op::ToStream => for_each(|change, cx| {
            if !change.expired {
                cx.emit(change.record);
            }
            Ok(())
        }),
        Op::Filter(keeps) => {
            let keeps = link.condition(keeps);
            keeping(move |record, cx| keeps.call(&cx.scope(record)))
        }
        Op::MapValues(value) => {
            let value = link.value(value);
            keeping(move |record, cx| value.call(&cx.scope(record)).map(|it| record.value = it).and(Ok(true)))
        }
        Op::SelectKey(key) => {
            let key = link.value(key);
            keeping(move |record, cx| key.call(&cx.scope(record)).map(|it| record.key = it).and(Ok(true)))
        }
        Op::Restamp(time) => {
            let time = link.value(time);
            keeping(move |record, cx| {
                // A deletion has no fields to take a time from.
                if !record.value.is_null() {
                    record.timestamp = in_range(event_time(&time.call(&cx.scope(record))?)?)?;
                }
                Ok(true)
            })
        }
        Op::Peek(action) => {
            let action = link.closure::<()>(action);
            keeping(move |record, cx| action.call(&cx.scope(record)).and(Ok(true)))
        }
        Op::Log { shown, pipeline } => {
            let (shown, pipeline) = (link.value(shown), pipeline.clone());
            keeping(move |record, cx| {
                // As JSON, so that no text of a record can pass for a line of the log.
                let (value, Record { key, timestamp, .. }) = (shown.call(&cx.scope(record))?, &*record);
                if !cx.will_be_undone() {
                    tracing::info!(target: "rillway::peek", pipeline, ?key, timestamp, "{value:?}");
                }
                Ok(true)
            })
        }
        Op::Branch(arms) => branch(arms.iter().map(|arm| arm.as_ref().map(|it| link.condition(it))).collect()),
        Op::RoutePartials(stores) => branch(stores.iter().map(|store| Some(aggregate::is_partial_of(store))).collect()),
        Op::Map { pair, headers } => cloning(map::Map::new(pair.as_ref(), headers, link)),
        Op::FlatMapValues(values) => cloning(flat_map::FlatMap::of_values(values, link)),
        Op::FlatMap { each, pair } => cloning(flat_map::FlatMap::of_pairs(each.as_ref(), pair, link)),
        Op::Sink(sink) => match (sink::Writer::new(sink, written, link), node.step.stores.first()) {
            (writer, None) => cloning(writer),
            (writer, Some(store)) if plan.is_shadow => cloning(shadow::Withhold::new(writer, *store, plan, link)),
            (writer, Some(_)) => cloning(shadow::Publish::new(writer, &sink.topic.to_string())),
        },
        Op::ToTable { shape, .. } => table::keeping_last(*shape, false),
        Op::Copy(shape) => table::keeping_last(*shape, true),
        Op::Table { transform: it, omits_nothings } => {
            cloning(table_transform::TableTransform::new(it, *omits_nothings, link))
        }
        Op::GroupTable(pair) => cloning(group_by::GroupTable { pair: link.pair(pair), of_windows: false }),
        Op::GroupWindows(pair) => cloning(group_by::GroupTable { pair: link.pair(pair), of_windows: true }),
        Op::Enclose(by) => cloning(map::Map::of(sequence::enclosing(link.value(by)))),
        Op::Deduplicate(it) => cloning(sequence::Deduplicator::new(*it)),
        Op::Sort(grace) => cloning(sequence::Sorter(*grace)),
        Op::Over(it) => cloning(sequence::Over::new(it, link)),
        Op::Match(it) => cloning(sequence::Matcher::new(it, link)),
        Op::Aggregate(it) => aggregate::factory(it, link),
        Op::Combine { fold, windows, store } => cloning(aggregate::Combine::new(fold, *windows, store, link)),
        Op::Suppress(options) => cloning(suppress::Suppressor(*options)),
        Op::JoinStreams { join, window, stores_once } => {
            cloning(join::StreamStreamJoin::new(join, *window, *stores_once, link))
        }
        Op::Wrap(foreign_key) => cloning(map::Map::of(join::wrapping(link.value(foreign_key)))),
        Op::JoinTable(lookup) => cloning(join::StreamTableJoin::new(lookup, link)),
        Op::JoinGlobal(join) => cloning(join::GlobalJoin::new(join, node.step.globals[0], plan, link)),
        Op::JoinTables(joined) => cloning(join::TableTableJoin::new(joined, link)),
        Op::Subscribe(join) => cloning(join::Subscribe::new(join, link)),
        Op::Respond { joined, fields } => cloning(join::Respond::new(joined, fields.clone(), link)),
        Op::Resolve(joined) => cloning(join::Resolve::new(joined, link)),
        Op::Process(processor) => processor::factory(processor, node, plan, link),
        Op::Project(fields) => cloning(project::Project(fields.clone().into())),
        Op::Bundle { format, partitions } => cloning(bundle::Bundle::new(link.format(format), *partitions)),
        Op::Unbundle => cloning(bundle::Unbundle),
        Op::Repartition { topic, format, partitions, keeps_null_keys } => {
            let marked = plan.marked_inputs().position(|input| *input.topic == **topic);
            cloning(repartition::RepartitionSink::new(
                topic,
                link.format(format),
                *partitions,
                *keeps_null_keys,
                marked,
            ))
        }
        Op::Encode { sink, source } => {
            let writer = sink::Writer::new(sink, written, link);
            cloning(read_back::Encode { writer, source: link.source(source, &sink.topic.to_string()) })
        }
        Op::Scatter { topic, format, partitions, entries } => {
            cloning(shadow::Scatter::new(topic, (format, *partitions), entries, link))
        }
        Op::Gather { keeper, follows_marks } => cloning(shadow::Gather::new(*keeper, *follows_marks)),
        Op::ReadBack { topic, source } => cloning(read_back::ReadBack::new(link.source(source, topic))),
    }
}

/// A factory that gives each task a clone of the operator.
fn cloning(operator: impl Operator + Clone + Send + Sync + 'static) -> Factory {
    Box::new(move || Box::new(operator.clone()))
}

/// An operator that is nothing but its [`Operator::process`].
fn for_each(
    process: impl Fn(Change, &mut Context<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
) -> Factory {
    #[derive(Clone)]
    struct ForEach<F>(F);

    impl<F: Fn(Change, &mut Context<'_>) -> Result<(), Failure>> Operator for ForEach<F> {
        fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
            self.0(change, cx)
        }
    }
    cloning(ForEach(process))
}

/// An operator that may change each record, and says whether it goes on.
fn keeping(keeps: impl Fn(&mut Record, &Context<'_>) -> Result<bool, DataError> + Send + Sync + 'static) -> Factory {
    #[derive(Clone)]
    struct Keeping(Arc<Rewrite>);

    impl Operator for Keeping {
        fn process(&mut self, mut change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
            if self.0(&mut change.record, cx)? {
                cx.emit(change);
            }
            Ok(())
        }

        fn in_place(&self) -> Option<&Rewrite> {
            Some(&*self.0)
        }
    }
    cloning(Keeping(Arc::new(keeps)))
}

fn branch(arms: Vec<Option<Func<bool>>>) -> Factory {
    for_each(move |change, cx| {
        for (condition, output) in arms.iter().zip(0..) {
            if condition.as_ref().map_or(Ok(true), |condition| condition.call(&cx.scope(&change.record)))? {
                cx.emit_to(output, change);
                return Ok(());
            }
        }
        cx.drop_record("no_branch")
    })
}
