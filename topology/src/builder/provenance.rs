//! What the steps so far say about a node's output, and the notes that follow from it.
//!
//! A node inherits this from its parents. An operator that knows better sets it for its own node.

use rillway_plan::{Carries, Edge, Mistake, Step, StoreId};

use super::{Builder, Stream};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Provenance {
    /// A window can no longer change once event time is this far past its end. It is absent for
    /// windows that are read from a topic.
    pub settles_after: Option<i64>,
    /// Its timestamps come from a source's `timestamp`, and not from Kafka.
    pub has_own_time: bool,
    /// Each key comes once, with its final result.
    pub is_final: bool,
    /// It is a stream of a table's changes, so a null value is a deletion.
    pub has_tombstones: bool,
    /// It is a stream that may have several records for one row of a table.
    pub updates: Option<Updates>,
    /// It is a table that loses rows as they expire in this store, which does not say that it should.
    pub expires_in: Option<StoreId>,
    /// Its records have the keys that they came with, but this store's step has spread each key's over several tasks.
    pub scattered_by: Option<StoreId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Updates {
    OfRows,
    OfWindows,
}

impl Builder {
    pub(crate) fn provenance(&mut self, stream: Stream) -> &mut Provenance {
        &mut self.provenances[stream.node]
    }

    pub(super) fn inherited(&self, edges: &[Edge], step: Option<&Step>) -> Provenance {
        let parents = || edges.iter().filter(|it| it.carries != Carries::Lookup).map(|it| self.provenances[it.from]);
        let holds_back = step.and_then(|step| step.holds_back).unwrap_or(0);
        let kept_in = step.and_then(Step::table);
        let passes_nulls = step.is_none_or(|step| step.stores.is_empty() && !step.is_join());
        let expires_here = kept_in.filter(|id| {
            let options = &self.graph.stores[id.0].options;
            options.expiry.is_none() && options.eviction().evicts()
        });
        Provenance {
            settles_after: parents().filter_map(|it| it.settles_after).max().map(|delay| delay + holds_back),
            has_own_time: parents().any(|it| it.has_own_time),
            is_final: !edges.is_empty() && parents().all(|it| it.is_final),
            has_tombstones: passes_nulls && parents().any(|it| it.has_tombstones),
            updates: parents().find_map(|it| it.updates).filter(|_| kept_in.is_none()),
            scattered_by: parents()
                .find_map(|it| it.scattered_by)
                .filter(|_| step.is_none_or(|step| step.keyed.is_none() && (step.keeps_key || !step.changes_key))),
            expires_in: expires_here.or_else(|| parents().find_map(|it| it.expires_in)),
        }
    }

    /// Points out something about the step that is being added which is valid, but may surprise.
    pub fn note(&mut self, message: impl std::fmt::Display) {
        self.remarks.notes.push(Mistake::new(message).or_at(self.span.as_ref()));
    }

    /// For a store whose default grace is 0, since `results` wait for its windows to close.
    pub(crate) fn note_no_grace(&mut self, store: &str, results: &str) {
        self.note(format_args!(
            "`{store}` states no `grace`, and {results} wait for its windows, so it has none: a record that comes \
             after its window has closed is an error, or goes to `late_topic`; if the input can be out of order, \
             state a `grace`"
        ));
    }

    /// For a stream that looks up `rows`. Inputs are read in timestamp order, whichever was written first.
    pub(crate) fn note_mixed_times(&mut self, stream: Stream, rows: Stream) {
        if self.provenance(stream).has_own_time && !self.provenance(rows).has_own_time {
            self.note(
                "this join's stream has a `timestamp` and its table has none, so on a cluster a record finds only \
                 the rows that were written to Kafka before its own time; give the table a `timestamp` too, such as \
                 0 for rows that have always held",
            );
        }
    }

    /// For a total in `store` over a grouped table.
    pub(crate) fn note_expiry(&mut self, rows: Stream, store: &str) {
        if let Some(id) = self.provenance(rows).expires_in {
            let table = self.graph.stores[id.0].name().clone();
            self.note(format_args!(
                "a row that expires in `{table}`, by `ttl` or `max_entries`, is taken out of `{store}` too; \
                 give `{table}` `expiry: silent` to only free its space, or `expiry: retract` if this is meant"
            ));
        }
    }

    /// For a sum or count in `store` over these streams.
    pub(crate) fn note_updates(&mut self, streams: &[Stream], store: &str) {
        let advice = match streams.iter().find_map(|stream| self.provenances[stream.node].updates) {
            None => return,
            Some(Updates::OfRows) => "to count each row once, group the table itself, without `to_stream`",
            Some(Updates::OfWindows) => "to count each window once, give it `emit: final`",
        };
        self.note(format_args!("`{store}` adds up every update of a table, not only its last; {advice}"));
    }
}
