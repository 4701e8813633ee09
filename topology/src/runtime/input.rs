//! One input partition of a task: what was fetched from it, and how far its time has come.

use rillway_expr::{Origin, Scope};
use rillway_record::{DataError, FieldNames, Offset, RawRecord, Record, RecordBuffer, TopicPartition, time};

use super::mark::Silence;
use super::patience::Patience;
use super::progress::Progress;
use super::repartition::{self, Message};
use super::{Change, MAX_TIMESTAMP, Mark, guarded};
use crate::graph::Source;
use crate::plan::{InputOrigin, InputPlan};

/// What one fetch from an input gave.
#[derive(Default)]
pub struct Arrival {
    pub records: RecordBuffer,
    /// The next offset to read after `records`.
    pub position: Offset,
    /// No record is known to follow.
    pub at_end: bool,
    /// No record will ever follow.
    pub closed: bool,
}

/// An input's next record, decoded.
pub(super) enum Head {
    /// A user's record has no stamp yet.
    Change(Change, Option<i64>),
    Dropped(&'static str),
    Unreadable(DataError),
}

pub(super) struct Input {
    pub place: TopicPartition,
    pub plan: InputPlan,
    pub progress: Progress,
    pub head: Option<Head>,
    /// Why the next record cannot be decoded yet.
    pub outage: Option<DataError>,
    arrival: Arrival,
    /// The index in `arrival` of the head, or of what will become it.
    next: usize,
    /// When it last had a record.
    busy_at: i64,
    /// Until then, idle upstream tasks count as active: when one wakes, the others may be about to.
    patient_until: i64,
    /// Likewise for silent ones, when another input of the task has woken.
    audible_until: i64,
    /// When an upstream task last sent it anything but a mark.
    heard_at: i64,
    pub patience: Patience,
}

impl Input {
    pub fn new(
        place: TopicPartition,
        plan: InputPlan,
        from: Offset,
        progress: Progress,
        patience: Patience,
        now: i64,
    ) -> Self {
        let arrival = Arrival { position: from, ..Arrival::default() };
        Self {
            place,
            plan,
            progress,
            head: None,
            outage: None,
            arrival,
            next: 0,
            busy_at: now,
            patient_until: now + patience.idle_after,
            audible_until: now,
            heard_at: now,
            patience,
        }
    }

    pub fn is_internal(&self) -> bool {
        matches!(self.plan.origin, InputOrigin::Repartition { .. })
    }

    pub fn is_drained(&self) -> bool {
        self.next == self.arrival.records.len()
    }

    /// Records are known to follow, or may, and cannot be had yet.
    pub fn lags(&self) -> bool {
        self.outage.is_some() || (self.is_drained() && !self.arrival.at_end)
    }

    pub fn is_caught_up(&self) -> bool {
        self.is_drained() && self.arrival.at_end
    }

    pub fn feed(&mut self, arrival: Arrival, now: i64) {
        assert!(self.is_drained(), "an input is fed only when it has nothing left");
        if !arrival.records.is_empty() || !arrival.at_end {
            self.busy_at = now;
        }
        let position = arrival.position.max(self.arrival.position);
        (self.arrival, self.next) = (Arrival { position, ..arrival }, 0);
    }

    /// The offset of the next record to process.
    pub fn offset(&self) -> Offset {
        if self.is_drained() { self.arrival.position } else { *self.arrival.records.get(self.next).0 }
    }

    #[inline]
    pub fn raw(&self, index: usize) -> (Origin<'_>, RawRecord<'_>) {
        let (offset, raw) = self.arrival.records.get(index);
        (Origin { topic: &self.place.topic, partition: self.place.partition, offset: *offset }, raw)
    }

    /// Takes the head, with its index for [`Input::raw`].
    #[inline]
    pub fn pop(&mut self) -> Option<(usize, Head)> {
        let head = self.head.take()?;
        if let Head::Change(change, _) = &head {
            self.progress.time = self.progress.time.max(change.record.timestamp);
        }
        self.next += 1;
        Some((self.next - 1, head))
    }

    /// Decodes the next record if need be, and takes in the marks before it.
    #[inline]
    pub fn fill_head(&mut self, wanted: &FieldNames, now: i64) {
        while self.head.is_none() && !self.is_drained() {
            let (origin, raw) = self.raw(self.next);
            let head = match &self.plan.origin {
                InputOrigin::User(source) => {
                    let check = |timestamp| self.patience.check(timestamp, now);
                    guarded(|| decode(source, origin, raw, wanted, self.progress.time, check)).map(Some)
                }
                InputOrigin::Repartition { .. } => {
                    repartition::read(raw, wanted).and_then(|(from, message)| self.hear(from, message, now))
                }
            };
            self.outage = head.as_ref().err().filter(|error| error.is_unavailable()).cloned();
            if self.outage.is_some() {
                return;
            }
            self.head = head.unwrap_or_else(|error| Some(Head::Unreadable(error)));
            self.next += usize::from(self.head.is_none());
        }
    }

    #[inline]
    fn hear(&mut self, from: usize, message: Message, now: i64) -> Result<Option<Head>, DataError> {
        let upstream = &mut self.progress.upstream;
        let known =
            *upstream.get(from).ok_or_else(|| DataError::new("it names an upstream task that does not exist"))?;
        let (mark, head) = match message {
            Message::Change { change, stamp } => (known.woken(), Some(Head::Change(change, Some(stamp)))),
            // A replay under `at_least_once` repeats earlier marks.
            Message::Mark(mark) if known != Mark::Ended => (mark.map(|time| time.max(known.time())), None),
            Message::Mark(mark) => (mark, None),
        };
        let is_active = |mark: &Mark| matches!(mark, Mark::Active(_));
        if is_active(&mark) && !is_active(&known) && !upstream.iter().any(is_active) {
            self.patient_until = now + self.patience.idle_after;
        }
        if head.is_some() {
            self.heard_at = now;
        }
        upstream[from] = mark;
        Ok(head)
    }

    /// It has had records or time, and is not idle.
    pub fn is_awake(&self, now: i64) -> bool {
        let Progress { time, upstream } = &self.progress;
        let is_awake = |mark: &Mark| matches!(mark, Mark::Active(at) if *at.max(time) >= 0);
        if self.is_internal() { upstream.iter().any(is_awake) } else { is_awake(&self.mark(now)) }
    }

    /// Begins its wait for idleness and silence anew.
    pub fn rouse(&mut self, now: i64) {
        (self.busy_at, self.patient_until) = (now, now + self.patience.idle_after);
        self.audible_until = now + self.patience.close_after_silence.unwrap_or(0);
    }

    pub fn mark(&self, now: i64) -> Mark {
        let Progress { time, upstream } = &self.progress;
        if self.is_internal() {
            let least = || upstream.iter().map(|mark| mark.woken()).fold(Mark::Ended, Mark::and);
            return match upstream.iter().copied().fold(Mark::Ended, Mark::and) {
                Mark::Silent(time, silence) => {
                    let mark = Mark::Silent(time, Silence { heard_at: self.heard_at, ..silence });
                    if mark.silence().is_some() && now >= self.audible_until { mark } else { least() }
                }
                _ if now < self.patient_until => least(),
                mark => mark,
            };
        }
        match &self.arrival {
            _ if !self.is_drained() => Mark::Active(*time),
            Arrival { closed: true, .. } => Mark::Ended,
            Arrival { at_end: false, .. } => Mark::Active(*time),
            _ if let Some(silence) = self.patience.silence(*time, self.busy_at, now) => Mark::Silent(*time, silence),
            _ if self.patience.is_idle(self.busy_at, now) => Mark::Idle(*time),
            _ => Mark::Active(*time),
        }
    }

    /// What a commit holds of it. A new one is due when this has changed.
    pub fn state(&self, now: i64) -> (Offset, Mark) {
        let mark = match self.mark(now) {
            Mark::Silent(time, silence) if !self.is_internal() => Mark::Silent(time, silence.rounded()),
            mark => mark,
        };
        (self.offset(), mark)
    }
}

#[inline]
pub(super) fn decode(
    source: &Source,
    origin: Origin<'_>,
    raw: RawRecord<'_>,
    wanted: &FieldNames,
    input_time: i64,
    check_time: impl Fn(i64) -> Result<(), DataError>,
) -> Result<Head, DataError> {
    let key = source.formats.decode_key(raw.key, wanted).map_err(|error| error.within("its key cannot be read"))?;
    let value =
        source.formats.value.decode(raw.value, wanted).map_err(|error| error.within("its value cannot be read"))?;
    let mut record = Record { key, value, timestamp: raw.timestamp, headers: raw.headers.clone() };
    if let Some(check) = &source.check
        && let Some(key) = check.call(&Scope::new(&record))?
    {
        record.key = key;
    }
    if let Some(extractor) = &source.timestamp {
        let extracted = extractor.call(&Scope { origin: Some(origin), ..Scope::new(&record) });
        record.timestamp = match extracted {
            // A tombstone has no fields to take a time from.
            Ok(nothing) if nothing.is_null() && record.value.is_null() => Ok(input_time.max(0)),
            other => other.and_then(|at| time::event_time(&at)),
        }
        .map_err(|error| error.within(format_args!("its timestamp, `{extractor}`")))?;
        if record.timestamp < 0 {
            return Ok(Head::Dropped("negative_timestamp"));
        }
    }
    if !(0..=MAX_TIMESTAMP).contains(&record.timestamp) {
        let message = format_args!("its timestamp, {} ms, is not within the years 1970 to 9999", record.timestamp);
        return Err(DataError::new(message));
    }
    // A tombstone may have taken its partition's time, which was believed when it was read.
    if record.timestamp > input_time {
        check_time(record.timestamp)?;
    }
    Ok(Head::Change(record.into(), None))
}
