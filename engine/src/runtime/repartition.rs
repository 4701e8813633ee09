//! What a repartition topic holds.
//!
//! A change's key is its canonical key. Its value is the version, flags, the upstream task's
//! partition, the timestamp, the stamp's lead over it, perhaps a label, the value, perhaps the
//! old row, and perhaps the key's spelling. A mark has no key, and after the partition its three times, perhaps those of a silence,
//! and perhaps a frontier. In version 1 a mark is one packed number in place of the three.
//!
//! Marks stand here only where they do not go by the [progress topic](super::progress_topic): in a test driver, in what
//! 0.1.0 wrote, and to tell of the end of an input for whose time nothing waits.

use rillway_record::{
    DataError, FieldNames, Partition, RawRecord, Reader, Record, Spelling, key, write_int, write_value,
};
use rillway_state::Row;

use super::order::{Frontier, Label, read_time};
use super::watermark::Silence;
use super::{Change, MAX_TIMESTAMP, Watermark};

const VERSION: u8 = 2;

const MARK: u8 = 1;
const HAS_OLD: u8 = 2;
const SUPERSEDED: u8 = 4;
const EXPIRED: u8 = 8;
const SILENT: u8 = 16;
const ORDERED: u8 = 32;

pub(crate) enum Message {
    Change { change: Change, stamp: i64 },
    Watermark(Watermark),
}

fn start(flags: u8, from: Partition, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(&[VERSION, flags]);
    write_int(from.0.into(), out);
}

fn flag(set: bool, bit: u8) -> u8 {
    if set { bit } else { 0 }
}

pub(crate) fn write_change(
    change: &Change,
    stamp: i64,
    label: Option<&Label>,
    from: Partition,
    out: &mut Vec<u8>,
) -> Result<(), DataError> {
    let of_row = flag(change.old.is_some(), HAS_OLD) | flag(change.superseded, SUPERSEDED);
    start(of_row | flag(change.expired, EXPIRED) | flag(label.is_some(), ORDERED), from, out);
    write_int(change.record.timestamp, out);
    write_int(stamp - change.record.timestamp, out);
    label.into_iter().for_each(|label| label.write(stamp, out));
    write_value(&change.record.value, out)?;
    if let Some(old) = &change.old {
        write_int(old.timestamp, out);
        write_value(&old.value, out)?;
    }
    Spelling::of(&change.record.key).write(out)
}

pub(crate) fn write_mark(mark: Watermark, from: Partition, out: &mut Vec<u8>) {
    let (silence, is_ordered) = (mark.silence(), mark.frontier != Frontier::UNKNOWN);
    start(MARK | flag(silence.is_some(), SILENT) | flag(is_ordered, ORDERED), from, out);
    [mark.newest, mark.closing, mark.keeping].into_iter().for_each(|time| write_int(time, out));
    silence.iter().flat_map(|it| [it.newest, it.limit, it.as_of]).for_each(|time| write_int(time, out));
    if is_ordered {
        mark.frontier.write(out);
    }
}

/// What every record begins with, and the bytes that follow.
struct Start<'a> {
    version: u8,
    flags: u8,
    from: usize,
    rest: Reader<'a>,
}

impl<'a> Start<'a> {
    #[inline]
    fn of(raw: RawRecord<'a>) -> Result<Self, DataError> {
        let mut rest = Reader(raw.value.unwrap_or_default());
        let [version, flags] = rest.array()?;
        if !(1..=VERSION).contains(&version) {
            return Err(DataError::new(format_args!(
                "it has format version {version}, and this Rillway reads up to version {VERSION}: another program or a later release wrote it"
            )));
        }
        let from = usize::try_from(rest.int()?).map_err(|_| Reader::damaged())?;
        Ok(Self { version, flags, from, rest })
    }

    fn mark(mut self) -> Result<Watermark, DataError> {
        let input = &mut self.rest;
        let mut mark = if self.version == 1 {
            Watermark::unpack(input.int()?, 0)?
        } else {
            let mut time = || read_time(input);
            Watermark { newest: time()?.min(MAX_TIMESTAMP), closing: time()?, keeping: time()?, ..Watermark::UNKNOWN }
        };
        if self.flags & SILENT != 0 {
            let mut time = || input.int().map(|time| time.clamp(-1, MAX_TIMESTAMP));
            mark.silence = Some(Silence { newest: time()?, limit: time()?, as_of: time()?, heard_at: -1 });
        }
        if self.flags & ORDERED != 0 {
            mark.frontier = Frontier::read(input)?;
        }
        Ok(mark)
    }

    /// A change's timestamp, stamp and label.
    #[inline]
    fn times(&mut self) -> Result<(i64, i64, Option<Label>), DataError> {
        let timestamp = Some(self.rest.int()?).filter(|time| (0..=MAX_TIMESTAMP).contains(time));
        let timestamp = timestamp.ok_or_else(Reader::damaged)?;
        let stamp = timestamp.saturating_add(self.rest.int()?).clamp(-1, MAX_TIMESTAMP);
        let label = (self.flags & ORDERED != 0).then(|| Label::read(stamp, &mut self.rest)).transpose()?;
        Ok((timestamp, stamp, label))
    }
}

/// Reads what [`write_mark`] wrote, with the partition of the task that sent it.
pub(super) fn read_mark(value: &[u8]) -> Result<(usize, Watermark), DataError> {
    let start = Start::of(RawRecord::new(None, Some(value), 0))?;
    Ok((start.from, start.mark()?))
}

/// The partition of the task that sent it, and whether it is a mark.
pub(super) fn sender(raw: RawRecord<'_>) -> Option<(usize, bool)> {
    Start::of(raw).ok().map(|start| (start.from, start.flags & MARK != 0))
}

/// A change's label, without the cost of reading the rest.
pub(super) fn label(raw: RawRecord<'_>) -> Result<Label, DataError> {
    Start::of(raw)?.times().map(|(_, stamp, label)| label.unwrap_or_else(|| Label::at(stamp)))
}

/// Gives the message and the partition of the task that sent it.
#[inline]
pub(crate) fn read(raw: RawRecord<'_>, wanted: &FieldNames) -> Result<(usize, Message), DataError> {
    let mut start = Start::of(raw)?;
    if start.flags & MARK != 0 {
        return Ok((start.from, Message::Watermark(start.mark()?)));
    }
    let (timestamp, stamp, _) = start.times()?;
    let Start { flags, from, rest: mut input, .. } = start;
    let (value, mut old) = (input.value(wanted)?, None);
    if flags & HAS_OLD != 0 {
        let timestamp = input.int()?;
        old = Some(Row::new(input.value(wanted)?, timestamp));
    }
    let key = Spelling::read(&mut input, wanted)?.apply(key::read(&mut Reader(raw.key.unwrap_or_default()))?)?;
    let record = Record { key, value, timestamp, headers: raw.headers.clone() };
    let change = Change { record, old, superseded: flags & SUPERSEDED != 0, expired: flags & EXPIRED != 0 };
    Ok((from, Message::Change { change, stamp }))
}
