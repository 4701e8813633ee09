//! All that a store's contents depend on, as values that two versions can compare.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rillway_expr::{Aggregation, Input, RowPattern};
use rillway_record::{Text, WindowKind};

use super::lineage::Tracer;
use super::paths::{LineagePath, LineageStep, ReadAs};
use crate::describe::Plan;
use crate::fold::Fold;
use crate::formula::Formula;
use crate::op::{JoinType, Op, matching};
use crate::sequence::retention_within;
use crate::store::{Expiry, Shape, StoreDef, StoreId};
use crate::uses::Uses;
use crate::windows::{Grace, WindowShape};

/// What a store's rows depend on. It is read off the written steps, so the optimizer shows only where it changes rows.
#[derive(Default)]
pub(super) struct Basis {
    /// The form of the rows. It is `None` where an earlier release planned the store and nothing tells any more.
    pub rows: Option<Rows>,
    pub fold: Option<Accumulator>,
    /// The store's operator acts on event time.
    pub clocked: bool,
    /// The grace by which the store closes windows.
    pub grace: Option<Grace>,
    /// It is of an `over` with a `range`, which takes it that no stored record is later than its group's row.
    pub trusts_groups: bool,
    /// The sides of a join whose unmatched records it has yet to emit.
    pub unmatched: &'static [&'static str],
    pub options: Vec<RowOption>,
    /// Where its keys come from.
    pub keys: Vec<LineagePath>,
    /// Where the values that it keeps or folds come from.
    pub values: Vec<LineagePath>,
    /// The only fields of those values that it reads, unless it reads all of them.
    pub fields: Option<BTreeSet<Text>>,
    pub fed_by: FedBy,
    /// The stores of the tables whose changes it follows.
    pub tables: BTreeSet<String>,
    /// The stores in which those changes wait on their way to it, each with how many of `table_steps` lie behind it.
    pub buffers: BTreeMap<String, usize>,
    /// The steps that those changes pass.
    pub table_steps: Vec<LineageStep>,
}

/// The form of a store's rows. No other can be read from them.
#[derive(PartialEq)]
pub(super) enum Rows {
    LastValues,
    Copy,
    Global(Vec<String>, [ReadAs; 2]),
    Aggregate {
        fields: Option<StateOf>,
        windows: Option<WindowShape>,
        finals_only: bool,
        of_table: bool,
    },
    Suppressed {
        until_closed: bool,
    },
    Streams {
        before: i64,
        after: i64,
        once: bool,
    },
    Waiting {
        by_foreign_key: bool,
    },
    Joined(JoinType, Option<Formula>),
    Processor {
        window_size: Option<i64>,
    },
    Passed,
    Sorted,
    Frames(Aggregation, Input, Option<i64>),
    Matching(RowPattern),
    /// Any change to the operator counts as a change of form.
    Of(Op),
}

/// The form of an aggregation's state, which a change to a function leaves as it is.
pub(super) struct StateOf(Aggregation);

impl PartialEq for StateOf {
    fn eq(&self, other: &Self) -> bool {
        self.0.reads_states_of(&other.0)
    }
}

/// A fold without the parts that its aggregation never calls.
#[derive(PartialEq)]
pub(super) struct Accumulator(Fold);

/// A store option that an edit may change.
#[derive(PartialEq)]
pub(super) enum RowOption {
    Ttl(i64),
    MaxEntries(i64),
    SilentExpiry,
    Retention(i64),
    History(i64),
    JoinValue(Formula),
    Within(i64),
    Conditions(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum FedBy {
    #[default]
    Records,
    /// It is the table of its inputs, and so needs them from their start.
    Source,
    /// A table's changes, each of which stands alone.
    Changes,
    /// It repeats all rows of a table.
    Rows,
    /// As `Rows`, but the planner added it, so it holds nothing of its own.
    Copy,
    /// A table's changes, whose old rows it subtracts.
    Differences,
    /// Records on their way to or through a topic. It is empty by the time that a version without it takes over.
    Transit,
}

impl Basis {
    pub fn of(plan: &Plan, name: &str) -> Self {
        let found = plan.stores.iter().zip(0..).find(|(store, _)| store.name() == name);
        let Some((store, id)) = found.filter(|_| plan.tells_of(name)).map(|(store, id)| (store, StoreId(id))) else {
            return Self::default();
        };
        let Some((_, step)) = plan.writer_of(id) else {
            let rows =
                store.global.as_ref().map(|source| Rows::Global(source.topics.names().into(), ReadAs::of(source)));
            return Self { rows, fed_by: FedBy::Source, ..Self::default() };
        };
        let mut writers = plan.nodes().filter(|node| node.step.stores.contains(&id));
        let mut basis = Self {
            clocked: store.copy_for.is_none()
                && (writers.any(|node| node.step.timed) || matches!(store.shape, Shape::Versioned { .. })),
            ..Self::of_operator(step.op(), store)
        };
        if plan.source_of(id).is_some() {
            basis.fed_by = FedBy::Source;
        }
        let reads = match step.op() {
            Op::Aggregate(aggregate) => aggregate.fold.uses(),
            Op::Over(_) => step.uses.clone(),
            Op::Deduplicate(_) => Uses::NOTHING,
            _ => Uses::CONTENTS,
        };
        basis.fields.clone_from(&reads.fields);
        let tracer = Tracer::new(plan);
        for (from, port) in plan.feeders_of(id) {
            basis.keys.extend(tracer.keys(from, port));
            basis.values.extend(tracer.values(from, port, &reads));
            if !matches!(basis.fed_by, FedBy::Records | FedBy::Source) {
                tracer.follow_tables(from, &reads, &mut basis.tables, &mut basis.buffers, &mut basis.table_steps);
            }
        }
        basis
    }

    /// The fields of the rows, if a join of tables makes them.
    pub fn joined_fields(&self) -> Option<Vec<String>> {
        self.options.iter().find_map(|option| match option {
            RowOption::JoinValue(Formula::Object(fields)) => Some(fields.iter().map(|it| it.0.to_string()).collect()),
            _ => None,
        })
    }

    fn of_operator(op: &Op, StoreDef { options, shape, .. }: &StoreDef) -> Self {
        let chosen = [
            options.ttl.map(RowOption::Ttl),
            options.max_entries.map(RowOption::MaxEntries),
            (options.expiry == Some(Expiry::Silent)).then_some(RowOption::SilentExpiry),
            options.retention.map(RowOption::Retention),
            options.versioned.map(RowOption::History),
        ];
        let mut basis = Self { options: chosen.into_iter().flatten().collect(), ..Self::default() };
        let (rows, fed_by) = match op {
            Op::ToTable { of_table, .. } => (Rows::LastValues, if *of_table { FedBy::Rows } else { FedBy::Records }),
            Op::Copy(_) => (Rows::Copy, FedBy::Copy),
            Op::Aggregate(it) => {
                let windows = it.windows.map(|kept| kept.windows);
                let (finals_only, shape) = (windows.is_some_and(|it| it.finals_only), windows.map(|it| it.shape));
                basis.grace = windows.map(|windows| windows.grace);
                basis.fold = Some(Accumulator::of(&it.fold, it.of_table, shape));
                let fields = it.fold.fields().cloned().map(StateOf);
                let rows = Rows::Aggregate { fields, windows: shape, finals_only, of_table: it.of_table };
                (rows, if it.of_table { FedBy::Differences } else { FedBy::Records })
            }
            Op::Suppress(it) => (Rows::Suppressed { until_closed: it.windows.is_some() }, FedBy::Changes),
            Op::JoinStreams { join, window, stores_once } => {
                let waiting_sides = if window.is_eager { 0 } else { join.kind as usize };
                basis.unmatched = &["left", "right"][..waiting_sides];
                (Rows::Streams { before: window.before, after: window.after, once: *stores_once }, FedBy::Records)
            }
            Op::JoinTable(it) => (Rows::Waiting { by_foreign_key: it.join.foreign_key.is_some() }, FedBy::Records),
            Op::JoinTables(joined) | Op::Resolve(joined) | Op::Respond { joined, .. } => {
                basis.options.push(RowOption::JoinValue(joined.join.value.clone()));
                basis.options.retain(|_| !matches!(op, Op::Respond { .. }));
                (Rows::Joined(joined.join.kind, joined.join.foreign_key.clone()), FedBy::Changes)
            }
            Op::Process(_) => match shape {
                Shape::Windows { kind: WindowKind::Time { size }, .. } => {
                    (Rows::Processor { window_size: Some(*size) }, FedBy::Records)
                }
                _ => (Rows::Processor { window_size: None }, FedBy::Records),
            },
            Op::Deduplicate(it) => {
                basis.options.push(RowOption::Within(it.within));
                (Rows::Passed, FedBy::Records)
            }
            Op::Sort(_) => (Rows::Sorted, FedBy::Records),
            Op::Over(it) => {
                let retention = it.range.map(|(reach, grace)| retention_within(reach, grace));
                basis.trusts_groups = retention.is_some_and(|retention| it.ttl.is_none_or(|ttl| ttl >= retention));
                (Rows::Frames(it.fields.clone(), it.fields.input(), it.range.map(|(reach, _)| reach)), FedBy::Records)
            }
            Op::Match(it) => {
                basis.options.extend([RowOption::Within(it.within), RowOption::Conditions(it.definitions())]);
                (Rows::Matching(it.pattern.clone()), FedBy::Records)
            }
            Op::ReadBack { .. } | Op::Sink(_) => (Rows::Of(op.clone()), FedBy::Transit),
            _ => (Rows::Of(op.clone()), FedBy::Records),
        };
        Self { rows: Some(rows), fed_by, ..basis }
    }
}

impl Rows {
    /// Describes the form. It falls back on the store's `meaning`, unless that says more or less than the form.
    pub fn describe(&self, meaning: &str) -> String {
        match self {
            Self::Aggregate { fields, windows, finals_only, of_table } => {
                let state = fields.as_ref().map_or("an aggregate".into(), |StateOf(fields)| format!("`{fields}`"));
                match windows {
                    Some(windows) if *finals_only => format!("{state} in {windows}, to emit when they close"),
                    Some(windows) => format!("{state} in {windows}"),
                    None if *of_table => format!("{state} of a table"),
                    None => state,
                }
            }
            Self::Joined(kind, foreign_key) => format!("a join, {}", matching(*kind, foreign_key.as_ref())),
            _ => meaning.into(),
        }
    }
}

impl Accumulator {
    fn of(fold: &Fold, of_table: bool, windows: Option<WindowShape>) -> Self {
        let mut fold = fold.clone();
        if let Fold::Reduce { subtract, .. } | Fold::Custom { subtract, .. } = &mut fold {
            subtract.take_if(|_| !of_table);
        }
        if let Fold::Custom { merge, is_order_free, .. } = &mut fold {
            merge.take_if(|_| !matches!(windows, Some(WindowShape::Session { .. })));
            *is_order_free = false;
        }
        Self(fold)
    }
}

impl FedBy {
    /// Whether the store is wrong unless it has seen every row of its tables arrive.
    pub fn needs_all_rows(self) -> bool {
        matches!(self, Self::Rows | Self::Copy | Self::Differences)
    }
}

impl fmt::Display for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)?;
        if let Fold::Reduce { subtract: Some(subtract), .. } | Fold::Custom { subtract: Some(subtract), .. } = &self.0 {
            write!(f, ", subtract {subtract}")?;
        }
        if let Fold::Custom { merge: Some(merge), .. } = &self.0 { write!(f, ", merge {merge}") } else { Ok(()) }
    }
}

impl fmt::Display for RowOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ttl(ttl) => write!(f, "a `ttl` of {ttl} ms"),
            Self::MaxEntries(count) => write!(f, "`max_entries` of {count}"),
            Self::SilentExpiry => f.write_str("a silent `expiry`"),
            Self::Retention(retention) => write!(f, "a `retention` of {retention} ms"),
            Self::History(history) => write!(f, "a history of {history} ms"),
            Self::JoinValue(value) => write!(f, "the value `{value}`"),
            Self::Within(within) => write!(f, "a `within` of {within} ms"),
            Self::Conditions(conditions) => write!(f, "the conditions `{conditions}`"),
        }
    }
}
