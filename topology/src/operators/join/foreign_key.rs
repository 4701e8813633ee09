//! A table joined to another by a key in its rows, in three nodes.
//!
//! [`Subscribe`] tells the right row's task about the left row. [`Respond`] remembers that, and
//! answers with the right row, now and at each change. [`Resolve`], back at the left row, joins
//! the answer unless the row has since come to name another key.
//!
//! A left row that is a window follows the right row until the window settles, in event time. After
//! that its result stands, and all three forget it.

use rillway_expr::Scope;
use rillway_record::key::{self, KeyBytes};
use rillway_record::{DataError, FieldNames, Format, Reader, Record, Value};
use rillway_state::{Cell, Row, Space, after_prefix};

use super::joined::Joined;
use super::{Join, JoinType, both};
use crate::Mistake;
use crate::graph::{Builder, Carries, Defines, Func, Keyed, Sides, Step, Table};
use crate::operators::held;
use crate::operators::project::{Project, project};
use crate::operators::table::value_of;
use crate::operators::window_expiry::WindowExpiry;
use crate::runtime::{Change, Context, Failure, Operator, fit_key, guarded};
use crate::watch::JoinWatch;

/// What a request asks for. These bits are part of the repartition topic's format.
const KEEP: i64 = 1;
const ANSWER: i64 = 2;
/// No match is no news.
const QUIET: i64 = 4;

fn foreign_key(of: &Func<Value>, key: &Value, value: &Value, timestamp: i64) -> Result<Value, DataError> {
    let scope = both(Scope { key, timestamp, ..Scope::empty() }, value, value_of(None));
    if value.is_null() { Ok(Value::Null) } else { guarded(|| key::canonical(of.call(&scope)?)) }
}

#[derive(Clone)]
struct Subscribe {
    foreign_key: Func<Value>,
    kind: JoinType,
}

impl Operator for Subscribe {
    fn process(&mut self, Change { record, old, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if superseded {
            return cx.drop_record("superseded");
        }
        let key_of = |value, timestamp| foreign_key(&self.foreign_key, &record.key, value, timestamp);
        let before = old.as_ref().and_then(|old| key_of(&old.value, old.timestamp).ok()).unwrap_or_default();
        let now =
            key_of(&record.value, record.timestamp).map_err(|cause| cx.fail(&record, false, cause)).unwrap_or_default();
        let mut request = |to: &Value, flags: i64| {
            let value = Value::List([record.key.clone(), now.clone(), flags.into()].into());
            cx.emit(Record { key: to.clone(), value, timestamp: record.timestamp, headers: record.headers.clone() });
        };
        let (is_inner, moved) = (self.kind == JoinType::Inner, !before.is_null() && before != now);
        if moved {
            request(&before, if is_inner && now.is_null() { ANSWER } else { 0 });
        }
        if !now.is_null() {
            request(&now, KEEP | ANSWER | if is_inner && !moved { QUIET } else { 0 });
        } else if !is_inner && (old.is_some() || !record.value.is_null()) {
            request(&now, ANSWER);
        }
        Ok(())
    }
}

#[derive(Clone)]
struct Respond {
    project: Option<Project>,
    watch: JoinWatch,
    /// Present if the left rows are windows that settle.
    settles_after: Option<i64>,
    expiry: WindowExpiry,
}

impl Respond {
    /// By the key's text, since a lookup takes `42` and `"42"` for one key.
    fn subscribers_of(right_key: &Value) -> Result<KeyBytes, DataError> {
        Ok(Space::Rows.key(&[&key::encode(fit_key(&Format::String, right_key).as_ref().unwrap_or(right_key))?]))
    }

    fn pruned(&self, right: &Value) -> Value {
        let mut right = right.clone();
        self.project.iter().for_each(|project| project.cut(&mut right));
        right
    }

    /// An answer names the foreign key that it is good for.
    fn answer(left_key: Value, good_for: Value, right: Value, quiet: bool, cause: &Record, timestamp: i64) -> Record {
        Record {
            key: left_key,
            value: Value::List([good_for, right, quiet.into()].into()),
            timestamp,
            headers: cause.headers.clone(),
        }
    }
}

impl Operator for Respond {
    fn process(&mut self, Change { record, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let prefix = Self::subscribers_of(&record.key)?;
        let settled = self.settles_after.map(|delay| cx.clock(record.timestamp) - delay);
        if cx.port() == 1 {
            let subscribers =
                if superseded { Vec::new() } else { cx.store().scan(&prefix, &after_prefix(&prefix), usize::MAX)? };
            self.watch.observe(1, &record.key, !subscribers.is_empty());
            for (place, row) in subscribers {
                let left_key = row.spelling.apply(key::read(&mut Reader(&place[prefix.len()..]))?)?;
                if left_key.window().zip(settled).is_some_and(|(window, settled)| window.end <= settled) {
                    continue;
                }
                cx.emit(Self::answer(
                    left_key,
                    row.value,
                    self.pruned(&record.value),
                    false,
                    &record,
                    record.timestamp,
                ));
            }
            return Ok(());
        }
        let [left_key, wanted, Value::Int(flags)] = held::parts(&record.value)? else {
            return Err(Reader::damaged().into());
        };
        let mut right = None;
        if !record.key.is_null() {
            let mut place = prefix;
            key::write(left_key, &mut place)?;
            if let Some(window) = left_key.window().filter(|_| settled.is_some()) {
                WindowExpiry::note(cx.store(), &place[1..], window)?;
            }
            let subscription = || Row::new(wanted.clone(), record.timestamp).spelled(left_key, None);
            cx.store().put(place, (flags & KEEP != 0).then(subscription));
            right = cx.look_up(1, &record.key, None)?;
            self.watch.observe(0, &record.key, right.is_some());
        }
        if flags & ANSWER != 0 {
            let timestamp = record.timestamp.max(right.as_ref().map_or(0, |row| row.timestamp));
            let right = self.pruned(value_of(right.as_ref().filter(|_| !wanted.is_null())));
            cx.emit(Self::answer(left_key.clone(), wanted.clone(), right, flags & QUIET != 0, &record, timestamp));
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.watch.sample(1, cx, |cx| cx.any_key(1));
        let Some(delay) = self.settles_after.filter(|_| cx.precedes_commit()) else { return Ok(()) };
        self.expiry.expire(cx.store().cell(Cell::CLOCK) - delay, cx)
    }
}

#[derive(Clone)]
struct Resolve {
    foreign_key: Func<Value>,
    joined: Joined,
}

impl Operator for Resolve {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let [good_for, right, quiet] = held::parts(&record.value)?.clone();
        if !self.joined.admits(&record, good_for.is_null(), cx) {
            return Ok(());
        }
        let left = cx.look_up(1, &record.key, None)?;
        let current =
            left.as_ref().and_then(|row| foreign_key(&self.foreign_key, &record.key, &row.value, row.timestamp).ok());
        if current.unwrap_or_default() != good_for {
            return Ok(());
        }
        let sides = left
            .as_ref()
            .filter(|_| self.joined.join.kind == JoinType::Left || !right.is_null())
            .map(|left| (&left.value, &right));
        self.joined.update(record, sides, matches!(quiet, Value::Bool(true)), cx)
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.joined.evict(cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.joined.settle(&[0], cx)
    }
}

impl Builder {
    pub(super) fn join_by_foreign_key(&mut self, left: Table, right: Table, join: Join) -> Result<Table, Mistake> {
        join.takes_only("two tables by a foreign key", &["foreign_key"])?;
        join.needs_store("its state and topics")?;
        let (foreign_key, kind) = (join.foreign_key.clone().expect("the caller saw it"), join.kind);
        let (keyed, detail) = (Keyed::named(&join.store.name), join.detail());
        let of_left = *self.provenance(left.changes);
        let settles_after = of_left.settles_after.filter(|_| left.window().is_some());
        let (joined, store) = Joined::new(self, join, settles_after)?;

        let subscribe = Step::new("subscribe", &foreign_key, Subscribe { foreign_key: foreign_key.clone(), kind })
            .defining(Defines::key(foreign_key.term()));
        let requests = self.then(
            left.changes,
            Step { changes_key: true, reads_old_rows: true, needs_every_update: true, ..subscribe },
        );
        let subscribers = self.add_side_store(store, "subscribers");
        self.basis(subscribers).options.clear();
        self.graph.stores[subscribers.0].settles = false;
        let watch = self.watch_join();
        let responder =
            |project| Respond { project, watch: watch.clone(), settles_after, expiry: WindowExpiry::default() };
        let mut respond = Step {
            timed: settles_after.is_some(),
            // A window keeps the right row that it had when it settled.
            needs_order: settles_after.is_some(),
            changes_key: true,
            // Only the right row in an answer reaches the result.
            defines: Defines { sides: Some(Sides { left: 1, by: None, unwraps: false }), ..Defines::default() },
            keyed: Some(Keyed { keeps_null_keys: true, ..keyed.clone() }.with_inputs(&["requests", "right"])),
            stores: vec![subscribers],
            needs_every_update: true,
            ..Step::new("respond", "", responder(None))
        };
        respond.hints.pruning = joined.join.value.uses.right.as_ref().map(|fields| {
            let fields: FieldNames = fields.iter().cloned().collect();
            let Step { make, detail, .. } =
                Step::new("", project(fields.clone()).detail, responder(Some(Project(fields))));
            Step { make, detail, ..respond.clone() }.into()
        });
        let answers = self.add_step(respond, vec![requests.edge(), right.edge(Carries::Table)], requests);
        let resolve = Step::new("join", detail, Resolve { foreign_key, joined: joined.clone() })
            .defining(joined.join.defines(1, false));
        let resolve = joined.step(Step { keyed: Some(keyed.with_inputs(&["answers", "left"])), ..resolve }, store);
        let changes = self.add_step(resolve, vec![answers.edge(), left.edge(Carries::Lookup)], left.changes);
        let provenance = self.provenance(changes);
        (provenance.settles_after, provenance.is_final) = (settles_after, of_left.is_final);
        Ok(Table::of(changes))
    }
}
