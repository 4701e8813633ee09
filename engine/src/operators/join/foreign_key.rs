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
use crate::func::guarded;
use crate::keys::fit_key;
use crate::linker::Linker;
use crate::operators::held;
use crate::operators::project::Project;
use crate::operators::table::value_of;
use crate::operators::window_expiry::WindowExpiry;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

/// What a request asks for. These bits are part of the repartition topic's format.
const KEEP: i64 = 1;
const ANSWER: i64 = 2;
/// If no right row matches, and there was no result before, emit no tombstone.
const QUIET: i64 = 4;

fn foreign_key(join: &Join, key: &Value, value: &Value, timestamp: i64) -> Result<Value, DataError> {
    let scope = both(Scope { key, timestamp, ..Scope::empty() }, value, value_of(None));
    let of = join.foreign_key.as_ref().filter(|_| !value.is_null());
    of.map_or(Ok(Value::Null), |of| guarded(|| key::canonical(of.call(&scope)?)))
}

#[derive(Clone)]
pub(crate) struct Subscribe(Join);

impl Subscribe {
    pub fn new(join: &rillway_plan::Join, link: &mut Linker<'_>) -> Self {
        Self(Join::new(join, link))
    }
}

impl Operator for Subscribe {
    fn process(&mut self, Change { record, old, superseded, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if superseded {
            return cx.drop_record("superseded");
        }
        let key_of = |value, timestamp| foreign_key(&self.0, &record.key, value, timestamp);
        let before = old.as_ref().and_then(|old| key_of(&old.value, old.timestamp).ok()).unwrap_or_default();
        let now =
            key_of(&record.value, record.timestamp).map_err(|cause| cx.fail(&record, false, cause)).unwrap_or_default();
        let mut request = |to: &Value, flags: i64| {
            let value = Value::List([record.key.clone(), now.clone(), flags.into()].into());
            cx.emit(Record { key: to.clone(), value, timestamp: record.timestamp, headers: record.headers.clone() });
        };
        let (is_inner, moved) = (self.0.kind == JoinType::Inner, !before.is_null() && before != now);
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
pub(crate) struct Respond {
    project: Option<Project>,
    watch: JoinWatch,
    /// If the left rows are windows that close, how long after its end one can still change.
    settles_after: Option<i64>,
    expiry: WindowExpiry,
}

impl Respond {
    pub fn new(joined: &rillway_plan::Joined, fields: Option<FieldNames>, link: &mut Linker<'_>) -> Self {
        let (project, watch) = (fields.map(|names| Project(names.into())), link.watches.join());
        Self { project, watch, settles_after: joined.settles_after, expiry: WindowExpiry::default() }
    }

    /// The prefix of a right row's subscriptions. It uses the key's text, since `42` and `"42"` are one key in a
    /// lookup.
    fn subscribers_of(right_key: &Value) -> Result<KeyBytes, DataError> {
        Ok(Space::Rows.key(&[&key::encode(fit_key(&Format::String, right_key).as_ref().unwrap_or(right_key))?]))
    }

    fn pruned(&self, right: &Value) -> Value {
        let mut right = right.clone();
        self.project.iter().for_each(|project| project.cut(&mut right));
        right
    }

    /// Sends a right row's change to a page of its subscribers, and pauses if there may be more.
    fn answer_all(
        &self,
        prefix: &[u8],
        record: &Record,
        settled: Option<i64>,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let (from, limit) = ([prefix, cx.resumed_at()].concat(), cx.store().page_rows());
        let subscribers = cx.store().scan(&from, &after_prefix(prefix), limit)?;
        if cx.resumed_at().is_empty() {
            self.watch.observe(1, &record.key, !subscribers.is_empty());
        }
        let count = subscribers.len();
        for ((place, row), done) in subscribers.into_iter().zip(1..) {
            let left_key = row.spelling.apply(key::read(&mut Reader(&place[prefix.len()..]))?)?;
            if left_key.window().zip(settled).is_none_or(|(window, settled)| window.end > settled) {
                cx.emit(Self::answer(left_key, row.value, self.pruned(&record.value), false, record, record.timestamp));
            }
            if done == limit || (done < count && cx.is_full()) {
                return Err(cx.pause([&place[prefix.len()..], &[0]].concat()));
            }
        }
        Ok(())
    }

    /// Makes the answer for a left row. It names the foreign key, so that a stale answer can be recognised.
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
            return if superseded { Ok(()) } else { self.answer_all(&prefix, &record, settled, cx) };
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

    fn may_pause(&self) -> bool {
        true
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.sample(&self.watch, 1);
        let Some(delay) = self.settles_after.filter(|_| cx.precedes_commit()) else { return Ok(()) };
        self.expiry.expire(cx.store().cell(Cell::CLOCK) - delay, cx)
    }
}

#[derive(Clone)]
pub(crate) struct Resolve {
    joined: Joined,
}

impl Resolve {
    pub fn new(planned: &rillway_plan::Joined, link: &mut Linker<'_>) -> Self {
        Self { joined: Joined::new(planned, link) }
    }
}

impl Operator for Resolve {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let [good_for, right, quiet] = held::parts(&record.value)?.clone();
        if !self.joined.admits(&record, good_for.is_null(), cx) {
            return Ok(());
        }
        let left = cx.look_up(1, &record.key, None)?;
        let current =
            left.as_ref().and_then(|row| foreign_key(&self.joined.join, &record.key, &row.value, row.timestamp).ok());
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

    fn may_pause(&self) -> bool {
        self.joined.may_pause()
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.joined.evict(cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.joined.expire_settled(&[0], cx)
    }
}
