//! Steps that look at a key's records one after another: `deduplicate`, `sort`, `over` and `match`.

use rillway_expr::{Aggregation, Input};
use rillway_plan::{
    Deduplicate, Eviction, Formula, Grace, Keyed, Match, Mistake, Op, Over, Shape, SinkTopic, Step, StoreOptions,
    retention_within,
};

use super::{Builder, Grouped, Stream};

/// Which of a group's records the aggregates of `over` see.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Frame {
    AllSoFar,
    LastRows(u32),
    /// Those of the last so many milliseconds.
    Range(i64, Grace),
}

impl Frame {
    pub fn input(self) -> Input {
        match self {
            Self::AllSoFar => Input::AllSoFar,
            Self::LastRows(rows) => Input::LastRows(rows),
            Self::Range(..) => Input::TimeRange,
        }
    }
}

impl Builder {
    /// Without `by`, records are compared by their keys.
    pub fn deduplicate(
        &mut self,
        stream: Stream,
        by: Option<Formula>,
        (within, grace): (i64, Grace),
        options: StoreOptions,
    ) -> Result<Stream, Mistake> {
        let op = Op::Deduplicate(Deduplicate { within, grace, is_enclosed: by.is_some() });
        let enclosed = by.map_or(stream, |by| self.then(stream, Op::Enclose(by)));
        let passed = self.passing(enclosed, op, &options)?;
        let store = self.graph.step(passed.node).map(|step| step.stores[0]);
        self.provenance(passed).scattered_by = store.filter(|_| enclosed != stream);
        Ok(Stream { window: stream.window, ..passed })
    }

    /// Gives each key's records their order back, if `deduplicate` has cost them that. A topic must not end on an old value.
    pub(super) fn in_order(&mut self, stream: Stream, topic: &SinkTopic) -> Stream {
        let Some(store) = self.provenance(stream).scattered_by else { return stream };
        let topic = if let SinkTopic::Named(topic) = topic { topic } else { "computed" };
        let name = self.implied_store(&format!("{}.{topic}", self.graph.stores[store.0].name())).name;
        self.then(stream, Step::from(Op::InOrder).keyed(Keyed { keeps_null_keys: true, ..Keyed::named(name) }))
    }

    pub fn sort(&mut self, stream: Stream, grace: i64, options: StoreOptions) -> Result<Stream, Mistake> {
        self.passing(stream, Op::Sort(Grace::new(Some(grace))), &options)
    }

    /// Adds a step with a store that passes records on as they are, those with null keys and values too.
    fn passing(&mut self, stream: Stream, op: Op, options: &StoreOptions) -> Result<Stream, Mistake> {
        let mut step = self.with_store(op, options, Shape::Records)?;
        step.keyed.iter_mut().for_each(|keyed| keyed.keeps_null_keys = true);
        let (has_tombstones, passed) = (self.provenance(stream).has_tombstones, self.then(stream, step));
        self.provenance(passed).has_tombstones = has_tombstones;
        Ok(passed)
    }

    /// `fields` must have been compiled for the frame's input. `value` reshapes the object of them.
    pub fn over(
        &mut self,
        grouped: &Grouped,
        frame: Frame,
        (fields, value): (Aggregation, Option<Formula>),
        options: StoreOptions,
    ) -> Result<Stream, Mistake> {
        let records = of_stream(grouped, "over")?;
        if frame == Frame::LastRows(0) {
            return Err(Mistake::new("`rows` must be above 0"));
        }
        if options.max_entries.is_some() || options.expiry.is_some() {
            return Err(Mistake::new("`max_entries` and `expiry` do not apply to `over`; `ttl` frees idle groups"));
        }
        let range = if let Frame::Range(reach, grace) = frame { Some((reach, grace)) } else { None };
        // Only `lag` needs a group once its frame is empty.
        let ttl =
            options.ttl.or(range.filter(|_| !fields.has_lag()).map(|(reach, grace)| retention_within(reach, grace)));
        let shape = Shape::KeyValue(Eviction { ttl, ..Eviction::default() });
        let step = self.with_store(Op::Over(Over { fields, value, range, ttl }), &options, shape)?;
        Ok(self.then_anew(records, step))
    }

    pub fn match_pattern(
        &mut self,
        grouped: &Grouped,
        wanted: Match,
        options: StoreOptions,
    ) -> Result<Stream, Mistake> {
        let records = of_stream(grouped, "match")?;
        if wanted.within == 0 {
            return Err(Mistake::new("`within` must be above 0"));
        }
        if !wanted.grace.is_stated {
            self.note(format_args!(
                "`{}` states no `grace`, so it has none: a record that comes after a later one is an error, or goes \
                 to `late_topic`; if the input can be out of order, state a `grace`",
                options.name
            ));
        }
        let op = Op::Match(Match { grace: wanted.grace.awaited(), ..wanted });
        let step = self.with_store(op, &options, Shape::Records)?;
        Ok(self.then_anew(records, step))
    }

    /// Adds a step whose records are its own, and so are neither a table's updates nor its final results.
    fn then_anew(&mut self, stream: Stream, step: Step) -> Stream {
        let made = self.then(stream, step);
        let provenance = self.provenance(made);
        (provenance.updates, provenance.is_final) = (None, false);
        made
    }
}

fn of_stream(grouped: &Grouped, step: &str) -> Result<Stream, Mistake> {
    if grouped.from_table {
        let advice = "put `to_stream` before the grouping";
        return Err(Mistake::new(format_args!(
            "`{step}` needs a grouped stream, as a table's rows have no order; {advice}"
        )));
    }
    Ok(grouped.records)
}
