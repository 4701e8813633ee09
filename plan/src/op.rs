//! Every operator, as data: a variant of [`Op`], how it is shown, and its [`Traits`].

use rillway_expr::{Input, Variable};
use rillway_record::{FieldNames, Format, Text};
use serde::{Deserialize, Serialize};

use crate::code::Closure;
use crate::entries::{Entries, Keeper};
use crate::fold::Fold;
use crate::formula::{Formula, Pair, joined};
use crate::sequence::{Deduplicate, Match, Over, sorting};
use crate::source::{Sink, Source};
use crate::store::{Eviction, Shape};
use crate::term::{Defines, Sides, Term};
use crate::traits::Traits;
use crate::uses::Uses;
use crate::windows::{Grace, JoinWindow, KeptWindows, Windows};

/// An operator. Raft stores variants by their position, so a new one goes last. Durations are in milliseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// Hands on what its task reads.
    Source,
    Merge,
    Filter(Formula),
    MapValues(Formula),
    SelectKey(Formula),
    /// Without `pair` the key stays as it is, window and all.
    Map {
        pair: Option<Pair>,
        headers: Vec<(Text, Formula)>,
    },
    FlatMapValues(Formula),
    /// Without `each`, the pair's closure gives a list of pairs.
    FlatMap {
        each: Option<Formula>,
        pair: Pair,
    },
    Peek(Closure),
    Log {
        shown: Formula,
        pipeline: String,
    },
    /// A record takes the first output whose condition holds, or that has none.
    Branch(Vec<Option<Formula>>),
    Sink(Sink),
    /// A table's own changes need no ordering, as those of one key all come from one task.
    ToTable {
        shape: Shape,
        of_table: bool,
    },
    ToStream,
    /// With `omits_nothings`, a change from no row to no row is left out.
    Table {
        transform: Transform,
        omits_nothings: bool,
    },
    /// The pair is a row's group, and the value to aggregate.
    GroupTable(Pair),
    Aggregate(Aggregate),
    Suppress(Suppress),
    /// With `stores_once` both inputs are one stream, so what the left side stores serves the right too.
    JoinStreams {
        join: Join,
        window: JoinWindow,
        stores_once: bool,
    },
    /// Puts a stream's records under their foreign key for a [`Op::JoinTable`], with their own key in the value.
    Wrap(Formula),
    JoinTable(TableLookup),
    JoinGlobal(Join),
    JoinTables(Joined),
    /// The three steps of a foreign-key join of tables. `fields` are all that is read of the right rows.
    Subscribe(Join),
    Respond {
        joined: Joined,
        fields: Option<FieldNames>,
    },
    Resolve(Joined),
    Process(Processor),
    /// Cuts values down to these fields. Like all that `validate` lists as the planner's own, no front end adds it.
    Project(FieldNames),
    /// Makes partial results for the aggregation that has `store`.
    Combine {
        fold: Fold,
        windows: Option<Windows>,
        store: String,
    },
    /// Packs the records for each partition of a repartition topic into one.
    Bundle {
        format: Format,
        partitions: u32,
    },
    Unbundle,
    /// Sends each partial result to the output of its aggregation's store.
    RoutePartials(Vec<String>),
    /// Keeps a table's rows for a join, where no store beside the join has them.
    Copy(Shape),
    /// Keys are hashed as a topic in `format` would hold them.
    Repartition {
        topic: String,
        format: Format,
        partitions: u32,
        keeps_null_keys: bool,
    },
    /// Stands in for a sink, and hands its bytes to a [`Op::ReadBack`] under the key that `source` reads from them.
    Encode {
        sink: Sink,
        source: Source,
    },
    /// Writes the records on port 0 to `topic` and goes on with them at once. Of those that the topic
    /// gives on port 1, it goes on only with other producers'.
    ReadBack {
        topic: String,
        source: Source,
    },
    /// As [`Op::GroupTable`], and each row's timestamp is brought within its window.
    GroupWindows(Pair),
    /// Puts records under another key for a [`Op::Deduplicate`], with their own key in the value.
    Enclose(Formula),
    Deduplicate(Deduplicate),
    /// Changes nothing, but needs each key's records in order. It brings them together again behind an enclosing step.
    InOrder,
    Sort(Grace),
    Over(Over),
    Match(Match),
    /// Gives records the timestamps that they are written with. Only a sink may follow, as marks know nothing of it.
    Restamp(Formula),
    /// Turns each record into an entry of a store, and sends it through `topic` to the task that is to have it.
    Scatter {
        topic: String,
        /// Entries are placed as a topic with this key format and partition count would place their keys.
        format: Format,
        partitions: u32,
        entries: Entries,
    },
    /// Writes the entries that an [`Op::Scatter`] has sent into its store.
    Gather {
        keeper: Option<Keeper>,
        follows_marks: bool,
    },
}

/// A change to a table that keeps no state: joins look through it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    Filter(Formula),
    Map(Formula),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub fold: Fold,
    /// What each input was grouped by, unless that is its key.
    pub by: Vec<Option<Formula>>,
    pub windows: Option<KeptWindows>,
    pub eviction: Eviction,
    /// Its records carry old rows, which are subtracted.
    pub of_table: bool,
    /// No row ever leaves its group, so only its last value matters.
    pub rows_stay: bool,
    /// If each group has the rows of one window: how long after a row's timestamp its group can still change.
    pub settles_after: Option<i64>,
    /// Each record is a partial result.
    pub of_partials: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Suppress {
    /// The windows, if rows wait for theirs to close.
    pub windows: Option<Windows>,
    /// A row leaves when the clock is this far past its timer.
    pub wait: i64,
    pub max_records: i64,
    pub max_bytes: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinType,
    /// Sees `left` and `right`; an absent side is NULL.
    pub value: Formula,
    /// Computed from the left record, it picks the right row.
    pub foreign_key: Option<Formula>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinType {
    #[default]
    Inner,
    Left,
    Outer,
}

/// A stream's join with a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableLookup {
    pub join: Join,
    /// How long records wait for a versioned table.
    pub grace: Option<i64>,
    /// The stream has windows and the table none, so keys are looked up without theirs.
    pub strips_window: bool,
    /// The stream has final results. A final result of the table may close with one, but leave after it.
    pub of_finals: bool,
    /// If both have windows, how long after its end one can still change.
    pub settles_after: Option<i64>,
}

/// The table that a join of two tables gives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    pub join: Join,
    pub eviction: Eviction,
    /// If its keys are windows that close, how long after its end one can still change.
    pub settles_after: Option<i64>,
}

/// A user's own code, with stores and punctuators.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    pub name: String,
    /// Without any, it has one output.
    pub children: Vec<String>,
    pub changes_key: bool,
    /// The rows of its first store leave as event time passes.
    pub timed: bool,
    pub make: Closure,
}

impl Op {
    /// What plans and the dashboard call it, and its arguments.
    pub fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Source => ("source", String::new()),
            Self::Merge => ("merge", String::new()),
            Self::Filter(Formula::UnlessTombstone(it)) => ("filter", format!("value IS NOT NULL AND {it}")),
            Self::Filter(it) | Self::Table { transform: Transform::Filter(it), .. } => ("filter", it.to_string()),
            Self::MapValues(it) | Self::Table { transform: Transform::Map(it), .. } => ("map_values", it.to_string()),
            Self::SelectKey(key) => ("select_key", key.to_string()),
            Self::Map { pair, headers } => {
                let set = (!headers.is_empty()).then(|| format!("headers: {}", Formula::Object(headers[..].into())));
                ("map", joined(pair.iter().map(Pair::to_string).chain(set), ", "))
            }
            Self::FlatMapValues(values) => ("flat_map_values", values.to_string()),
            Self::FlatMap { each: Some(each), pair } => ("flat_map", format!("each: {each}, {pair}")),
            Self::FlatMap { each: None, pair } => ("flat_map", pair.to_string()),
            Self::Peek(action) => ("peek", action.to_string()),
            Self::Log { shown, .. } => ("peek", shown.to_string()),
            Self::Branch(arms) => ("branch", or_else(arms, "otherwise", "; ")),
            Self::Sink(sink) => ("sink", sink.topic.to_string()),
            Self::ToTable { .. } => ("to_table", String::new()),
            Self::ToStream => ("to_stream", String::new()),
            Self::GroupTable(pair) | Self::GroupWindows(pair) => ("group_by", pair.parts()[0].to_string()),
            Self::Aggregate(it) => ("aggregate", in_windows(&it.fold, it.windows.map(|kept| kept.windows))),
            Self::Suppress(Suppress { windows: Some(_), .. }) => ("suppress", "until the window closes".into()),
            Self::Suppress(Suppress { wait, .. }) => ("suppress", format!("for {wait} ms")),
            Self::JoinStreams { join, .. }
            | Self::JoinTable(TableLookup { join, .. })
            | Self::JoinGlobal(join)
            | Self::JoinTables(Joined { join, .. })
            | Self::Resolve(Joined { join, .. }) => ("join", join.describe()),
            Self::Wrap(key) | Self::Enclose(key) => ("map", key.to_string()),
            Self::Subscribe(join) => ("subscribe", joined(&join.foreign_key, "")),
            Self::Respond { fields, .. } => ("respond", fields.as_ref().map(field_list).unwrap_or_default()),
            Self::Process(processor) => ("process", processor.name.clone()),
            Self::Project(fields) => ("project", field_list(fields)),
            Self::Combine { fold, windows, .. } => ("combine", in_windows(fold, *windows)),
            Self::Bundle { .. } => ("bundle", String::new()),
            Self::Restamp(time) => ("restamp", time.to_string()),
            Self::Unbundle => ("unbundle", String::new()),
            Self::RoutePartials(stores) => ("branch", stores.join("; ")),
            Self::Copy(_) => ("copy", String::new()),
            Self::Repartition { topic, .. } => ("repartition", topic.clone()),
            Self::Encode { sink, .. } => ("encode", sink.topic.to_string()),
            Self::ReadBack { topic, .. } => ("read_back", topic.clone()),
            Self::Deduplicate(it) => ("deduplicate", format!("within {} ms", it.within)),
            Self::InOrder => ("in_order", String::new()),
            Self::Sort(grace) => ("sort", format!("for {} ms", grace.millis)),
            Self::Over(it) => ("over", it.to_string()),
            Self::Match(it) => ("match", it.to_string()),
            Self::Scatter { topic, .. } => ("scatter", topic.clone()),
            Self::Gather { .. } => ("gather", String::new()),
        }
    }

    pub(crate) fn traits(&self) -> Traits {
        let none = Traits::default();
        match self {
            Self::Source | Self::Merge => Traits::passing(Uses::NOTHING),
            Self::Filter(keeps) => Traits::passing(keeps.uses()),
            Self::MapValues(value) => Traits::mapping(value.uses(), Defines::value(Term::of(value))),
            Self::SelectKey(key) => {
                let mapping = Traits::mapping(key.uses(), Defines::key(key));
                Traits { passes_value: true, changes_key: true, keeps_key: key.keeps_key(), ..mapping }
            }
            Self::Map { pair, headers } => {
                let set = (!headers.is_empty()).then(|| Term::Formula(Formula::Object(headers[..].into())));
                let uses = Uses::all(pair.iter().map(Pair::uses).chain(set.iter().map(Term::uses)));
                let defines = pair.as_ref().map(|pair| Defines::pair(pair, None)).unwrap_or_default();
                let mapping = Traits::mapping(uses, Defines { headers: set, ..defines });
                match pair {
                    Some(pair) => mapping.rekeying(pair),
                    None => Traits { passes_value: true, ..mapping },
                }
            }
            Self::FlatMapValues(values) => {
                let defines = Defines::value(Term::EachItemOf(values.clone()));
                Traits { uses: values.uses(), pure: true, defines, ..none }
            }
            Self::FlatMap { each, pair } => {
                let uses = Uses::all(each.iter().map(Formula::uses).chain([pair.uses()]));
                Traits { uses, pure: true, defines: Defines::pair(pair, each.as_ref()), ..none }.rekeying(pair)
            }
            Self::Branch(arms) => Traits::passing(Uses::all(arms.iter().flatten().map(Formula::uses))),
            Self::Peek(_) | Self::Log { .. } | Self::ToStream | Self::Project(_) | Self::RoutePartials(_) => {
                Traits { one_to_one: true, ..none }
            }
            Self::Restamp(time) => Traits { uses: time.uses(), passes_value: true, one_to_one: true, ..none },
            Self::ToTable { shape, of_table } => table(*shape, !of_table),
            Self::Copy(shape) => table(*shape, false),
            Self::Table { transform, omits_nothings } => {
                let value = if let Transform::Map(value) = transform { Some(Term::of(value)) } else { None };
                let defines = Defines { value, ..Defines::default() };
                Traits { one_to_one: true, reads_old_rows: *omits_nothings, defines, ..none }
            }
            Self::GroupTable(pair) | Self::GroupWindows(pair) => {
                Traits { reads_old_rows: true, defines: Defines::pair(pair, None), ..none }.rekeying(pair)
            }
            Self::Aggregate(aggregate) => aggregate.traits(),
            Self::Suppress(Suppress { windows, wait, .. }) => Traits {
                timed: true,
                holds_back: Some(windows.map_or(*wait, Windows::span)),
                fires_after: *wait,
                reaches_back: windows.map_or(0, Windows::reach),
                closes_within: Some(windows.map_or(*wait, Windows::closes_within)),
                awaits_windows: windows.is_some(),
                needs_every_update: true,
                ..none
            },
            Self::JoinStreams { join, window: JoinWindow { before, after, grace, is_eager }, .. } => Traits {
                needs_order: *is_eager,
                timed: true,
                grace: Some(*grace),
                holds_back: (join.kind != JoinType::Inner && !is_eager).then_some(before.max(after) + grace.millis),
                fires_after: grace.millis + 1,
                closes_within: Some(before.max(after) + grace.millis + 1),
                ..join.traits(0, false)
            },
            Self::Wrap(key) | Self::Enclose(key) => {
                Traits { changes_key: true, ..Traits::mapping(none.uses, Defines::key(key)) }
            }
            Self::JoinTable(TableLookup { join, grace, settles_after, .. }) => Traits {
                uses: if grace.is_none() && join.foreign_key.is_none() { join.value.uses() } else { none.uses },
                one_to_one: grace.is_none(),
                needs_order: true,
                changes_key: join.foreign_key.is_some(),
                pins_windows: settles_after.is_some() || grace.is_some(),
                timed: grace.is_some(),
                holds_back: *grace,
                closes_within: *grace,
                fires_after: grace.unwrap_or(0),
                ..join.traits(0, join.foreign_key.is_some())
            },
            Self::JoinGlobal(join) => {
                let uses = Uses::all(join.foreign_key.iter().chain([&join.value]).map(Formula::uses));
                Traits { uses, pure: true, one_to_one: true, ..join.traits(0, false) }
            }
            Self::JoinTables(joined) => Traits { reads_old_rows: true, ..joined.traits(0) },
            Self::Subscribe(join) => {
                let defines = join.foreign_key.as_ref().map(Defines::key).unwrap_or_default();
                Traits { changes_key: true, reads_old_rows: true, needs_every_update: true, defines, ..none }
            }
            Self::Respond { joined: Joined { settles_after, .. }, .. } => Traits {
                timed: settles_after.is_some(),
                // A window keeps the right row that it had when it settled.
                needs_order: settles_after.is_some(),
                changes_key: true,
                needs_every_update: true,
                // Only the right row in an answer reaches the result.
                defines: Defines { sides: Some(Sides { left: 1, by: None, unwraps: false }), ..Defines::default() },
                ..none
            },
            Self::Resolve(joined) => joined.traits(1),
            Self::Process(Processor { changes_key, timed, make, .. }) => {
                let code = Term::Formula(Formula::Closure(make.clone()));
                let defines = Defines { key: changes_key.then(|| code.clone()), ..Defines::value(code) };
                Traits { changes_key: *changes_key, timed: *timed, needs_order: true, defines, ..none }
            }
            Self::Encode { .. } => Traits { changes_key: true, one_to_one: true, ..none },
            Self::Deduplicate(it) => it.traits(),
            Self::InOrder => Traits { needs_order: true, one_to_one: true, ..none },
            Self::Sort(grace) => sorting(*grace, 0),
            Self::Over(it) => it.traits(),
            Self::Match(it) => it.traits(),
            Self::Sink(_)
            | Self::Combine { .. }
            | Self::Bundle { .. }
            | Self::Unbundle
            | Self::Repartition { .. }
            | Self::Scatter { .. }
            | Self::Gather { .. }
            | Self::ReadBack { .. } => none,
        }
    }
}

fn table(shape: Shape, needs_order: bool) -> Traits {
    let traits = Traits { needs_order, ..Traits::default() };
    match shape {
        Shape::KeyValue(eviction) => Traits { one_to_one: true, ..traits }.keeping(eviction),
        // Every version counts, so none may collapse.
        _ => Traits { keeps_table: true, ..traits },
    }
}

impl Aggregate {
    fn traits(&self) -> Traits {
        let (Self { fold, of_table, .. }, windows) = (self, self.windows.map(|kept| kept.windows));
        let key = windows.map(|windows| Term::Windowed(windows.shape));
        // A group that a row only passes through keeps its empty total, so no update may be skipped.
        let rows_pass = *of_table && !self.rows_stay;
        let folding = Traits {
            uses: if self.of_partials { Uses::default() } else { fold.uses() },
            needs_order: !fold.is_order_free(),
            reads_old_rows: *of_table,
            keeps_empty_groups: rows_pass && fold.fields().is_none_or(|it| it.input() == Input::LastingGroups),
            needs_every_update: rows_pass,
            defines: Defines { key, ..Defines::value(Term::Fold(fold.clone())) },
            ..Traits::default()
        };
        let Some(windows) = windows else {
            let timed = self.settles_after.is_some();
            return Traits { one_to_one: true, timed, ..folding }.keeping(self.eviction);
        };
        Traits {
            keeps_table: true,
            collapses: !windows.finals_only,
            timed: true,
            holds_back: windows.finals_only.then(|| windows.span()),
            fires_after: windows.closing_delay(),
            reaches_back: windows.reach(),
            closes_within: Some(windows.closes_within()),
            grace: Some(windows.grace),
            ..folding
        }
    }
}

impl Join {
    /// The `value` of a join that gives both sides as they are.
    pub fn both_sides() -> Formula {
        Formula::Object(
            [Variable::Left, Variable::Right].map(|side| (side.name().into(), Formula::variable(side))).into(),
        )
    }

    /// `left` is the port of the left side.
    fn traits(&self, left: usize, unwraps: bool) -> Traits {
        let sides = Some(Sides { left, by: self.foreign_key.as_ref().map(Term::of), unwraps });
        Traits { defines: Defines { sides, ..Defines::value(Term::of(&self.value)) }, ..Traits::default() }
    }

    fn describe(&self) -> String {
        format!("{}: {}", matching(self.kind, self.foreign_key.as_ref()), self.value)
    }
}

impl Joined {
    fn traits(&self, left: usize) -> Traits {
        let settles = self.settles_after.is_some();
        Traits { needs_every_update: true, timed: settles, pins_windows: settles, ..self.join.traits(left, false) }
            .keeping(self.eviction)
    }
}

/// Says which records of a join meet.
pub(crate) fn matching(kind: JoinType, foreign_key: Option<&Formula>) -> String {
    let by = foreign_key.map(|key| format!(" by {key}")).unwrap_or_default();
    format!("{kind:?}").to_lowercase() + &by
}

pub(crate) fn or_else(formulas: &[Option<Formula>], absent: &str, separator: &str) -> String {
    joined(formulas.iter().map(|it| it.as_ref().map_or(absent.into(), Formula::to_string)), separator)
}

fn in_windows(fold: &Fold, windows: Option<Windows>) -> String {
    windows.map_or_else(|| fold.to_string(), |windows| format!("{fold} in {}", windows.shape))
}

pub(crate) fn field_list(fields: &FieldNames) -> String {
    if fields.is_empty() { "no fields".into() } else { fields.join(", ") }
}
