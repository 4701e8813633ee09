use rillway_plan::{Grace, JoinWindow};
use rillway_record::key::{self, ordered};
use rillway_record::{DataError, Reader, Record, Value, write_int};
use rillway_state::{Cell, Row, Slot, Space, Timeline, Timers};

use super::{Join, JoinType, both};
use crate::linker::Linker;
use crate::operators::held;
use crate::runtime::{Change, Context, END_OF_TIME, Failure, Operator};
use crate::watch::JoinWatch;

/// Records without a partner so far, each due at the last instant at which one could lie.
const UNMATCHED: Timers = Timers(Space::Pending);

#[derive(Clone, Copy)]
struct Side {
    is_left: bool,
    /// This side's records are emitted even if they find no partner.
    is_outer: bool,
    /// Such a record waits until no partner can come.
    waits: bool,
    /// How far its records look back, and ahead, in the other side.
    back: i64,
    ahead: i64,
    /// This side's records. A row's slot has the record's timestamp, and the row's own timestamp is the record's stamp.
    records: Timeline,
    /// The latest timestamp in `records`.
    newest: Cell,
}

impl Side {
    /// The id of an unmatched record's timer. Ids sort in the order in which such records are emitted.
    fn timer_id(self, key: &[u8], slot: Slot, stamp: i64) -> Vec<u8> {
        [&ordered(slot.time)[..], &[self.is_left.into()], key, &ordered(slot.tie), &ordered(stamp)].concat()
    }
}

/// How far a record has come among its partners, which is where the join pauses.
#[derive(Default)]
struct Search {
    /// The index of the key's spelling whose partners it is at, and the last of those that it has met.
    spelling: usize,
    last: Option<Slot>,
    /// The earliest timestamp of a partner.
    earliest: Option<i64>,
    /// Some partner was in time to keep the record from leaving unmatched.
    matched: bool,
    /// Some partner has been sent without any, while the record's input was quiet.
    has_left_unmatched: bool,
}

impl Search {
    fn write(&self) -> Vec<u8> {
        let (Slot { time, tie }, mut out) = (self.last.expect("it pauses behind a partner"), Vec::new());
        let (earliest, flags) = (self.earliest.unwrap_or(-1), [self.matched, self.has_left_unmatched].map(i64::from));
        [self.spelling as i64, time, tie, earliest].into_iter().chain(flags).for_each(|it| write_int(it, &mut out));
        out
    }

    #[inline]
    fn read(place: &[u8]) -> Result<Self, DataError> {
        if place.is_empty() {
            return Ok(Self::default());
        }
        let mut input = Reader(place);
        let mut next = || input.int();
        Ok(Self {
            spelling: next()? as usize,
            last: Some(Slot { time: next()?, tie: next()? }),
            earliest: Some(next()?).filter(|time| *time >= 0),
            matched: next()? != 0,
            has_left_unmatched: next()? != 0,
        })
    }
}

#[derive(Clone)]
pub(crate) struct StreamStreamJoin {
    join: Join,
    watch: JoinWatch,
    sides: [Side; 2],
    grace: Grace,
    retention: i64,
    /// Both inputs are one stream, so what the left side stores serves the right too.
    stores_once: bool,
}

impl StreamStreamJoin {
    pub fn new(join: &rillway_plan::Join, window: JoinWindow, stores_once: bool, link: &mut Linker<'_>) -> Self {
        let JoinWindow { before, after, grace, is_eager } = window;
        // A record is gone once the clock is a whole retention past it. With a stated grace that is as in
        // Kafka Streams, 1 ms early for the last record that is on time, but never early for one in order.
        let retention = (before + after + grace.millis + i64::from(!grace.is_stated)).max(before.max(after) + 1);
        let side = |is_left: bool, is_outer, back, ahead| {
            let records = if is_left || stores_once { Timeline::new(retention) } else { Timeline::other(retention) };
            let (records, newest) = (records.of_windows(before + after), Cell::input_clock(usize::from(!is_left)));
            Side { is_left, is_outer, waits: is_outer && !is_eager, back, ahead, records, newest }
        };
        let sides = [
            side(true, join.kind != JoinType::Inner, before, after),
            side(false, join.kind == JoinType::Outer, after, before),
        ];
        Self { join: Join::new(join, link), watch: link.watches.join(), sides, grace, retention, stores_once }
    }

    fn emit_unmatched(&self, mut record: Record, is_left: bool, held: bool, stamp: i64, cx: &mut Context<'_>) {
        let (left, right) = if is_left { (&record.value, &Value::Null) } else { (&Value::Null, &record.value) };
        let mut scope = both(cx.scope(&record), left, right);
        scope.origin = scope.origin.filter(|_| !held);
        if let Some(value) = cx.attempt(&self.join.value, &scope, &record, held) {
            record.value = value;
            let stamp = cx.stamp_after_holding(record.timestamp, stamp);
            if held {
                cx.release(record)
            } else {
                cx.emit(record)
            }
            cx.restamp(stamp);
        }
    }

    /// Joins the record in hand, which has this stamp, with one stored record of the other side.
    #[inline]
    fn meet(
        &self,
        (record, stamp): (&Record, i64),
        (key, slot, partner): (&[u8], Slot, &Row),
        search: &mut Search,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let (own, other, time) = (self.sides[cx.port()], self.sides[1 - cx.port()], record.timestamp);
        // Under marks each of a pair is judged by the other's stamp, so it does not matter which came first.
        let follows_marks = cx.follows_marks();
        let in_time = |stamp: i64, deadline: i64| !follows_marks || stamp <= deadline;
        if !in_time(partner.timestamp, time + self.retention) {
            return Ok(());
        }
        search.earliest = Some(search.earliest.map_or(slot.time, |earliest| earliest.min(slot.time)));
        search.matched |= in_time(partner.timestamp, time + own.ahead + self.grace.millis);
        let due = slot.time + other.ahead;
        if other.waits
            && follows_marks
            && !search.has_left_unmatched
            && due < cx.store().cell(Cell::CLOCK) - self.grace.millis
        {
            search.has_left_unmatched = own.records.range(cx.store(), key, slot.time - other.back..=due, 1)?.is_empty();
        }
        if other.waits && in_time(stamp, due + self.grace.millis) {
            let id = other.timer_id(key, slot, partner.timestamp);
            if UNMATCHED.get(cx.store(), due, &id)?.is_some() {
                UNMATCHED.cancel(cx.store(), due, &id);
            }
        }
        let (left, right) = if own.is_left { (&record.value, &partner.value) } else { (&partner.value, &record.value) };
        // One bad pair takes no other with it, so a bad stored record cannot poison its key.
        if let Some(value) = cx.attempt(&self.join.value, &both(cx.scope(record), left, right), record, false) {
            let (key, headers) = (record.key.clone(), record.headers.clone());
            cx.emit(Record { key, value, timestamp: time.max(slot.time), headers });
            cx.restamp(stamp.max(partner.timestamp));
        }
        Ok(())
    }

    fn release_unmatched(&self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.join.kind == JoinType::Inner {
            return Ok(());
        }
        let mut due = UNMATCHED.take_until(cx.store(), now - self.grace.millis - 1)?;
        due.sort_by(|a, b| a.id.cmp(&b.id));
        for timer in due {
            let mut id = Reader(&timer.id);
            let (_, is_left) = (key::read_ordered(&mut id)?, id.byte()? != 0);
            let (key, _, stamp) = (key::read(&mut id)?, key::read_ordered(&mut id)?, key::read_ordered(&mut id)?);
            cx.fire(&timer);
            self.emit_unmatched(held::unpack(key, &timer.row)?, is_left, true, stamp, cx);
        }
        Ok(())
    }
}

impl Operator for StreamStreamJoin {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (own, other) = (self.sides[cx.port()], self.sides[1 - cx.port()]);
        let (time, follows_marks) = (record.timestamp, cx.follows_marks());
        let now = if follows_marks { cx.store().cell(Cell::KEPT).max(cx.stamp()) } else { cx.clock(time) };
        let stamp = if follows_marks { now } else { cx.stamp() };
        if !follows_marks && self.join.kind != JoinType::Inner {
            cx.fire_before(|cx| self.release_unmatched(now, cx))?;
        }
        match (record.key.is_null(), record.value.is_null()) {
            (_, true) => return cx.drop_record("null_value"),
            (true, _) if !own.is_outer => return cx.drop_record("null_key"),
            (true, _) => {
                self.emit_unmatched(record, own.is_left, false, stamp, cx);
                return Ok(());
            }
            _ => {}
        }
        let key = key::encode(&record.key)?;
        let oldest_kept =
            if follows_marks { now - self.retention } else { cx.store().cell(other.newest) - self.retention + 1 };
        let times = (time - own.back).max(oldest_kept)..=time + own.ahead;
        let respelt = cx.other_spelling(&record.key).as_ref().map(key::encode).transpose()?;
        let (mut search, limit) = (Search::read(cx.resumed_at())?, cx.store().page_rows());
        for key in [&key].into_iter().chain(&respelt).skip(search.spelling) {
            let partners = other.records.page(cx.store(), key, times.clone(), search.last, limit)?;
            for ((slot, partner), done) in partners.iter().zip(1..) {
                self.meet((&record, stamp), (key, *slot, partner), &mut search, cx)?;
                if done == limit || (done < partners.len() && cx.is_full()) {
                    return Err(cx.pause(Search { last: Some(*slot), ..search }.write()));
                }
            }
            (search.spelling, search.last) = (search.spelling + 1, None);
        }
        self.watch.observe(cx.port(), &record.key, search.earliest.is_some());
        // It still joins what is kept, but the user must hear that a result may be missing or wrong.
        let has_closed = |deadline: i64, now: i64| deadline + self.grace.millis < now;
        let is_late = |now| match search.earliest {
            Some(earliest) => other.waits && has_closed(earliest + other.ahead, now),
            None => has_closed(time + if other.waits { 0 } else { own.ahead }, now),
        };
        // One that has found partners may have missed others, which only a stated grace lets pass.
        let may_be_wrong = |now| is_late(now) || has_closed(time + own.ahead, now);
        let clocks = cx.clocks(now, self.grace);
        let by_own_time = may_be_wrong(clocks.own);
        let is_agreed = by_own_time && self.grace.is_stated;
        if is_late(clocks.now) || (!is_agreed && may_be_wrong(clocks.now)) {
            cx.missed(&record, 1, self.grace, by_own_time);
        } else if search.has_left_unmatched {
            cx.missed(&record, 1, self.grace, false);
        }
        let slot = Slot { time, tie: cx.store().next_in_sequence() };
        if own.is_left || !self.stores_once {
            own.records.insert(cx.store(), &key, slot, Row::new(record.value.clone(), stamp))?;
        }
        if !follows_marks {
            let own_time = cx.own_time(time);
            let newest = cx.store().advance(own.newest, own_time);
            cx.store().one_timer_page(|store| own.records.expire(store, newest - self.retention))?;
        }
        if own.is_outer && !search.matched {
            // Under marks, a slower upstream task may still bring the partner.
            let hopeless_before = if follows_marks { cx.store().cell(Cell::CLOCK) - self.grace.millis } else { now };
            if !own.waits || time + own.ahead < hopeless_before {
                self.emit_unmatched(record, own.is_left, false, stamp, cx);
            } else {
                UNMATCHED.set(cx.store(), time + own.ahead, &own.timer_id(&key, slot, stamp), held::pack(&record));
            }
        }
        Ok(())
    }

    fn may_pause(&self) -> bool {
        true
    }

    fn advance(&mut self, now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.release_unmatched(now, cx)?;
        let kept = if cx.follows_marks() { cx.retention_time().map(|time| time.min(now)) } else { Some(now) };
        if let Some(kept) = kept.filter(|_| now < END_OF_TIME) {
            let kept = cx.store().advance(Cell::KEPT, kept);
            self.sides.iter().try_for_each(|side| side.records.expire(cx.store(), kept - self.retention - 1))?;
        }
        Ok(())
    }
}
