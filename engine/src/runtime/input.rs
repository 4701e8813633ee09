//! One input partition of a task: what was fetched from it, and how far its time has come.
//!
//! A user's partition is decoded one record ahead, its *head*. A repartition topic also has the upstream tasks'
//! marks, and if it is merged in order, its records first wait in [`Channels`].

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::Instant;

use rillway_expr::Origin;
use rillway_functions::Functions;
use rillway_record::{DataError, FieldNames, Offset, RawRecord, RecordBuffer, TopicPartition};

use super::calling::Calling;
use super::channels::Channels;
use super::input_wait::InputWait;
use super::marks::{MarkQueue, Marks};
use super::order::{Frontier, Label, Order};
use super::probe::{Probe, Probes};
use super::progress::Progress;
use super::quiet::{JITTER, QuietClock};
use super::repartition::{self, Message};
use super::watermark::Silence;
use super::{Change, END_OF_TIME, MAX_TIMESTAMP, Watermark};
use super::{InputOrigin, InputPlan, ProgressReader};
use crate::func::guarded;

/// How many of a partition's recent ends are remembered, each with the time when it was first seen.
const MAX_ENDS: usize = 64;

/// What one fetch from an input gave.
#[derive(Default)]
pub struct Arrival {
    pub records: RecordBuffer,
    /// The next offset to read after `records`.
    pub position: Offset,
    /// The partition's end as last heard. Records before it are known to exist from now on.
    pub end: Option<Offset>,
    /// No record is known to follow.
    pub at_end: bool,
    /// No record will ever follow.
    pub closed: bool,
}

/// An input's next record, decoded.
pub(super) enum Head {
    /// A change and its stamp. A record of a user's topic gets its stamp only when it is taken.
    Change(Change, Option<i64>),
    Unreadable(DataError),
}

/// The front of one of the sequences that a task [merges](super::merge).
pub(super) struct Queue<'a> {
    pub head: Option<&'a Label>,
    /// What is promised of the records that have not been taken yet.
    pub frontier: Frontier,
}

pub(super) struct Input {
    pub place: TopicPartition,
    pub plan: InputPlan,
    pub progress: Progress,
    pub head: Option<Head>,
    /// Why the next record cannot be decoded yet.
    pub outage: Option<DataError>,
    /// The last fetch. With `channels`, it holds only the records that the current batch has taken from them.
    arrival: Arrival,
    /// When `arrival` came, by the clock that the schema registry's answers are timed with.
    fetched: Option<Instant>,
    /// The index in `arrival` of the head, or of what will become it.
    next: usize,
    /// The waiting records of a repartition topic that is merged in order.
    pub channels: Option<Channels>,
    /// Present for a repartition topic whose marks go by the progress topic.
    marks: Option<MarkQueue>,
    /// Without channels: how far an earlier version, which had them, processed each upstream task's records.
    done_earlier: Vec<Offset>,
    /// The head's label, where order matters.
    pub label: Option<Label>,
    ends: VecDeque<(Offset, i64)>,
    /// The last probe that had been heard when the input was seen to be at its end.
    checked_at: i64,
    /// The value of `checked_at` for the last such fetch whose records are all processed.
    complete_to: i64,
    /// The first timestamp that was read since the task started.
    earliest: Option<i64>,
    /// The last stretch of wall-clock time in which records came without a pause.
    busy: Range<i64>,
    /// When an upstream task last sent anything but a mark.
    heard_at: i64,
    /// Lets time pass while the input is at its end. It is `None` while there are records to process.
    quiet: Option<QuietClock>,
    pub wait: InputWait,
    /// Present if its source's `timestamp` calls one of the topology's own functions.
    pub calling: Option<Box<Calling>>,
}

impl Input {
    /// `marked` is its index among the topics whose marks go by the progress topic. `done` is how far each upstream
    /// task's records are processed, if any is beyond `from`.
    pub fn new(
        place: TopicPartition,
        plan: InputPlan,
        marked: Option<usize>,
        from: Offset,
        (mut progress, mut done): (Progress, Vec<Offset>),
        wait: InputWait,
        now: i64,
    ) -> Self {
        if marked.is_some() {
            progress.upstream = Vec::new();
        }
        if plan.merges {
            done.resize(plan.upstream_tasks.unwrap_or(0) as usize, from);
        }
        Self {
            place,
            marks: marked.map(MarkQueue::new),
            channels: plan.merges.then(|| Channels::new(done.clone())),
            done_earlier: done,
            plan,
            earliest: Some(progress.time).filter(|time| *time >= 0),
            progress,
            head: None,
            outage: None,
            arrival: Arrival { position: from, ..Arrival::default() },
            fetched: None,
            next: 0,
            label: None,
            ends: VecDeque::new(),
            checked_at: 0,
            complete_to: 0,
            busy: now..now,
            heard_at: now,
            quiet: Some(QuietClock::new()),
            wait,
            calling: None,
        }
    }

    pub fn call_with(&mut self, functions: &Functions) {
        let InputOrigin::User(source) = &self.plan.origin else { return };
        let calls = source.timestamp.as_ref().is_some_and(|(_, formula)| !formula.functions().is_empty());
        self.calling = calls.then(|| Calling::new(functions).into());
    }

    pub fn is_internal(&self) -> bool {
        matches!(self.plan.origin, InputOrigin::Repartition)
    }

    /// Whether no fetched record is left, apart from those in the channels.
    pub fn is_drained(&self) -> bool {
        self.next == self.arrival.records.len()
    }

    /// How many records wait in the channels.
    pub fn waiting(&self) -> usize {
        self.channels.as_ref().map_or(0, Channels::len)
    }

    /// Whether records may follow that cannot be had yet. Other inputs then wait, to keep timestamp order.
    pub fn lags(&self) -> bool {
        self.outage.is_some() || (self.is_drained() && !self.arrival.at_end)
    }

    pub fn is_caught_up(&self) -> bool {
        self.is_drained() && self.arrival.at_end && self.waiting() == 0
    }

    /// Whether this is a user's partition that has no record left, and never will have.
    pub fn has_ended(&self) -> bool {
        self.is_caught_up() && self.arrival.closed
    }

    pub fn feed(&mut self, arrival: Arrival, probes: &Probes, now: i64) -> io::Result<()> {
        assert!(self.is_drained(), "an input is fed only when it has nothing left");
        // A consumer that has only just reconnected cannot tell yet that it is still at the end.
        if !arrival.records.is_empty() || (!arrival.at_end && arrival.end != Some(arrival.position)) {
            self.busy = if now - self.busy.end > JITTER { now } else { self.busy.start }..now;
        }
        if !arrival.records.is_empty() {
            (self.quiet, self.progress.lag, self.fetched) = (None, None, Some(Instant::now()));
        }
        if self.arrival.at_end {
            self.complete_to = self.checked_at;
        }
        if arrival.at_end && self.wait.trusts_end(now) {
            self.checked_at = probes.heard.at;
        }
        let (fetched_before, position) = (self.arrival.position, arrival.position.max(self.arrival.position));
        let end = arrival.end.unwrap_or_default().max(position);
        if self.ends.back().is_none_or(|(known, _)| *known < end) {
            self.ends.truncate(MAX_ENDS - 1);
            self.ends.push_back((end, probes.clock(now)));
        }
        (self.arrival, self.next) = (Arrival { position, ..arrival }, 0);
        if self.plan.shares_pages && !self.is_drained() {
            self.arrival.records.share();
        }
        if let Some(channels) = &mut self.channels {
            let count = channels.heads.len();
            for (offset, record) in std::mem::take(&mut self.arrival.records).iter() {
                // A damaged record fails when its turn comes, which is at once.
                let (channel, is_mark) =
                    repartition::sender(record).filter(|(from, _)| *from < count).unwrap_or_default();
                if *offset >= fetched_before && !is_mark {
                    channels.push(channel, *offset, record)?;
                    channels.label_head(channel);
                }
            }
        }
        self.take_due_marks();
        Ok(())
    }

    /// Takes the latest marks of the progress topic, to apply when it has read what precedes them.
    pub fn hear(&mut self, reader: &ProgressReader) {
        if let Some(queue) = &mut self.marks
            && let Some((from, marks)) = reader.marks(queue.topic, self.place.partition)
        {
            queue.offer(from, marks);
            self.take_due_marks();
        }
    }

    #[inline]
    pub fn take_due_marks(&mut self) {
        let read_to = if self.channels.is_some() { self.position() } else { self.next_offset(0) };
        if let Some(marks) = self.marks.as_mut().and_then(|queue| queue.advance(read_to)) {
            self.channels.iter_mut().for_each(|channels| channels.push_marks(&marks.each));
        }
    }

    /// Reads the upstream tasks' marks that hold now, or gives `None` if there are none yet.
    pub fn with_marks<T>(&self, read: impl FnOnce(&Marks) -> T) -> Option<T> {
        let each = match (&self.channels, &self.marks) {
            (Some(channels), _) => &channels.marks,
            (None, Some(queue)) => return queue.current.as_deref().map(read),
            (None, None) => &self.progress.upstream,
        };
        (!each.is_empty()).then(|| read(&Marks::of(each.iter().copied(), false)))
    }

    /// The offset to fetch from.
    pub fn position(&self) -> Offset {
        self.arrival.position
    }

    /// The offset of the earliest record that is not processed.
    pub fn offset(&self) -> Offset {
        match &self.channels {
            Some(channels) => channels.earliest_offset().unwrap_or(self.arrival.position),
            None => self.next_offset(0),
        }
    }

    /// For each upstream task, the offset up to which its records are processed, if that is beyond [`Input::offset`].
    pub fn done(&self) -> &[Offset] {
        self.channels.as_ref().map_or(&self.done_earlier, |channels| &channels.done)
    }

    /// The offset of the next record of a channel, or of an input that has none.
    #[inline]
    pub fn next_offset(&self, channel: usize) -> Offset {
        match &self.channels {
            Some(channels) => channels.front(channel).map_or(self.arrival.position, |(offset, _)| offset),
            None if self.is_drained() => self.arrival.position,
            None => *self.arrival.records.label(self.next),
        }
    }

    #[inline]
    pub fn records(&self) -> &RecordBuffer {
        &self.arrival.records
    }

    #[inline]
    pub fn origin(&self, offset: Offset) -> Origin<'_> {
        Origin { topic: &self.place.topic, partition: self.place.partition, offset }
    }

    #[inline(always)]
    pub fn raw(&self, index: usize) -> (Origin<'_>, RawRecord<'_>) {
        let (offset, raw) = self.arrival.records.get(index);
        (self.origin(*offset), raw)
    }

    /// Lets go of the records that the last batch took from the channels.
    pub fn begin_batch(&mut self) {
        if self.channels.is_some() {
            (self.arrival.records, self.next) = (RecordBuffer::default(), 0);
        }
    }

    /// Makes a channel's next record the head. An input without channels has its head already.
    #[inline]
    pub fn take_from(&mut self, channel: usize, wanted: &FieldNames, now: i64) -> io::Result<()> {
        let Some(channels) = &mut self.channels else { return Ok(()) };
        self.label = channels.heads[channel].take();
        channels.marks[channel].frontier.horizon = self.label.as_ref().map_or(END_OF_TIME, |it| it.horizon);
        let (offset, record) = channels.front(channel).expect("the channel was chosen for its head");
        self.arrival.records.push(offset, record);
        channels.pop(channel)?;
        channels.label_head(channel);
        self.fill_head(wanted, now);
        Ok(())
    }

    /// Takes the head, with its index for [`Input::raw`].
    #[inline]
    pub fn pop(&mut self) -> Option<(usize, Head)> {
        let head = self.head.take()?;
        if let Head::Change(change, _) = &head {
            self.progress.time = self.progress.time.max(change.record.timestamp);
            self.earliest.get_or_insert(change.record.timestamp);
        }
        self.next += 1;
        Some((self.next - 1, head))
    }

    /// Decodes the next record if need be, and takes in the marks before it.
    #[inline]
    pub fn fill_head(&mut self, wanted: &FieldNames, now: i64) {
        while self.head.is_none() && !self.is_drained() {
            let head = match &self.plan.origin {
                InputOrigin::User(source) => {
                    let mut calling = self.calling.take();
                    let decode = |index| {
                        let ((origin, raw), check) = (self.raw(index), |timestamp| self.wait.check(timestamp, now));
                        let raw = (raw, self.arrival.records.page());
                        guarded(|| source.decode(origin, raw, wanted, self.fetched, self.progress.time, check))
                    };
                    let (records, next) = (&self.arrival.records, self.next);
                    let decoded = match &mut calling {
                        Some(calling) => calling.first_of(next..records.len(), |at| records.label(at).0, decode),
                        None => decode(next),
                    };
                    self.calling = calling;
                    match decoded {
                        Ok(record) => {
                            (self.head, self.outage) = (Some(Head::Change(record.into(), None)), None);
                            return;
                        }
                        Err(error) => Err(error),
                    }
                }
                InputOrigin::Repartition => {
                    let (origin, raw) = self.raw(self.next);
                    let is_done = |from: usize| self.done_earlier.get(from).is_some_and(|done| origin.offset < *done);
                    match repartition::read(raw, wanted) {
                        Ok((from, _)) if is_done(from) => Ok(None),
                        read => read.and_then(|(from, message)| self.receive(from, message, now)),
                    }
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
    fn receive(&mut self, from: usize, message: Message, now: i64) -> Result<Option<Head>, DataError> {
        let tasks = self.plan.upstream_tasks.unwrap_or(0) as usize;
        match message {
            _ if from >= tasks => return Err(DataError::new("it names an upstream task that does not exist")),
            Message::Change { change, stamp } => {
                self.heard_at = now;
                return Ok(Some(Head::Change(change, Some(stamp))));
            }
            Message::Watermark(_) if self.marks.is_some() => {}
            Message::Watermark(mark) => {
                self.progress.upstream.resize(tasks, Watermark::UNKNOWN);
                self.progress.upstream[from] = mark;
            }
        }
        Ok(None)
    }

    /// The time that a user's partition has once its head is read.
    #[inline]
    fn next_time(&self) -> i64 {
        let own = if let Some(Head::Change(change, _)) = &self.head { change.record.timestamp } else { -1 };
        own.max(self.progress.time)
    }

    /// Gives the head of a user's partition its label, unless it has one.
    #[inline]
    pub fn label_head(&mut self) {
        if self.label.is_none() {
            let offset = self.next_offset(0);
            while self.ends.pop_front_if(|(end, _)| *end <= offset).is_some() {}
            let order = Order::of_input(self.next_time(), self.plan.rank.unwrap_or(0), self.place.partition, offset);
            let read_at = self.ends.front().map_or(0, |(_, seen_at)| *seen_at);
            self.label = Some(Label { order, read_at, horizon: END_OF_TIME });
        }
    }

    /// The sequences that this input adds to the merge: none unless its order matters.
    #[inline]
    pub fn queues(&self) -> impl Iterator<Item = Queue<'_>> {
        let channels = self.channels.iter().flat_map(|channels| channels.heads.iter().zip(&channels.marks));
        let own = self.plan.rank.map(|_| Queue { head: self.label.as_ref(), frontier: self.own_frontier() });
        channels.map(|(head, mark)| Queue { head: head.as_ref(), frontier: mark.frontier }).chain(own)
    }

    #[inline]
    fn own_frontier(&self) -> Frontier {
        match &self.arrival {
            _ if !self.is_caught_up() => {
                Frontier { time: self.next_time(), complete_to: self.complete_to, ..Frontier::ENDED }
            }
            Arrival { closed: true, .. } => Frontier::ENDED,
            _ => {
                let horizon = if self.wait.marks_wanted { self.quiet_times().0 } else { END_OF_TIME };
                Frontier { time: END_OF_TIME, as_of: self.checked_at, complete_to: self.checked_at, horizon }
            }
        }
    }

    /// The range of this input's timestamps, for its task's probes.
    pub fn probe(&self) -> Probe {
        match self.earliest.filter(|_| self.wait.marks_wanted && !self.is_internal()) {
            Some(earliest) => Probe { earliest, newest: self.progress.time, ..Probe::NONE },
            None => Probe::NONE,
        }
    }

    /// Lets time pass for a user's partition that is at its end. `others` says how far all inputs have come.
    pub fn pass_time(&mut self, others: Probe, now: i64) {
        if self.is_internal() || !self.wait.marks_wanted || !self.is_caught_up() {
            return;
        }
        let Progress { time, lag, .. } = &mut self.progress;
        let quiet = self.quiet.get_or_insert_with(|| {
            *lag = QuietClock::live_lag(*time, self.busy.end + self.wait.offset);
            QuietClock::new()
        });
        if self.wait.trusts_end(now) {
            quiet.pass(*time, &self.busy, lag, others, &self.wait, now);
        }
    }

    /// The time that has passed for it while it was quiet, if that is beyond its records'.
    pub fn quiet_time(&self) -> Option<i64> {
        self.quiet.as_ref().map(|quiet| quiet.closing).filter(|time| *time > self.progress.time)
    }

    /// Lets it be quiet until `time`, if it has no record left.
    pub fn take_quiet_time(&mut self, time: i64) {
        if self.wait.marks_wanted && self.is_caught_up() {
            let quiet = self.quiet.get_or_insert_with(QuietClock::new);
            quiet.closing = quiet.closing.max(time.min(MAX_TIMESTAMP));
            quiet.keeping = quiet.closing - self.wait.idle_after;
        }
    }

    /// The times for `closing` and `keeping` in this input's [`Watermark`].
    fn quiet_times(&self) -> (i64, i64) {
        if self.plan.is_bypassed {
            return (MAX_TIMESTAMP, MAX_TIMESTAMP);
        }
        let (closing, keeping) = self.quiet.as_ref().map_or((-1, -1), |quiet| (quiet.closing, quiet.keeping));
        (closing.max(self.progress.time), keeping.max(self.progress.time))
    }

    /// This input's watermark. The caller adds the task's frontier.
    pub fn mark(&self, now: i64) -> Watermark {
        let time = &self.progress.time;
        if self.is_internal() {
            let mut mark = self.with_marks(|marks| marks.all).unwrap_or(Watermark::UNKNOWN);
            mark.silence = mark.silence.map(|silence| Silence { heard_at: self.heard_at, ..silence });
            return Watermark { silence: mark.silence(), ..mark };
        }
        match &self.arrival {
            _ if !self.is_caught_up() => Watermark { newest: *time, ..Watermark::at(self.next_time()) },
            Arrival { closed: true, .. } => Watermark::ENDED,
            _ => {
                let ((closing, keeping), silence) = (self.quiet_times(), self.wait.silence(*time, self.busy.end, now));
                Watermark { closing, keeping, silence, ..Watermark::at(*time) }
            }
        }
    }
}
