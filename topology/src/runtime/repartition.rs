//! What a repartition topic holds.
//!
//! A change's key is its canonical key. Its value is the version, flags, the upstream task's
//! partition, the timestamp, the stamp's lead over it, the value, and perhaps the old row. A mark
//! has no key, and after the partition only the mark, and perhaps the times of a silence.

use rillway_record::{DataError, FieldNames, Partition, RawRecord, Reader, Record, key, write_int, write_value};
use rillway_state::Row;

use super::mark::Silence;
use super::{Change, MAX_TIMESTAMP, Mark};

const VERSION: u8 = 1;

const MARK: u8 = 1;
const HAS_OLD: u8 = 2;
const SUPERSEDED: u8 = 4;
const EXPIRED: u8 = 8;
const SILENT: u8 = 16;

pub(crate) enum Message {
    Change { change: Change, stamp: i64 },
    Mark(Mark),
}

fn start(flags: u8, from: Partition, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(&[VERSION, flags]);
    write_int(from.0.into(), out);
}

pub(crate) fn write_change(change: &Change, stamp: i64, from: Partition, out: &mut Vec<u8>) -> Result<(), DataError> {
    let flag = |set: bool, bit: u8| if set { bit } else { 0 };
    start(
        flag(change.old.is_some(), HAS_OLD) | flag(change.superseded, SUPERSEDED) | flag(change.expired, EXPIRED),
        from,
        out,
    );
    write_int(change.record.timestamp, out);
    write_int(stamp - change.record.timestamp, out);
    write_value(&change.record.value, out)?;
    if let Some(old) = &change.old {
        write_int(old.timestamp, out);
        write_value(&old.value, out)?;
    }
    Ok(())
}

pub(crate) fn write_mark(mark: Mark, from: Partition, out: &mut Vec<u8>) {
    let silence = mark.silence();
    start(if silence.is_some() { MARK | SILENT } else { MARK }, from, out);
    write_int(mark.pack(0), out);
    silence.iter().flat_map(|it| [it.newest, it.limit, it.as_of]).for_each(|time| write_int(time, out));
}

fn read_mark(flags: u8, input: &mut Reader<'_>) -> Result<Mark, DataError> {
    let mark = Mark::unpack(input.int()?, 0)?;
    if flags & SILENT == 0 {
        return Ok(mark);
    }
    let mut time = || input.int().map(|time| time.clamp(-1, MAX_TIMESTAMP));
    Ok(Mark::Silent(mark.time(), Silence { newest: time()?, limit: time()?, as_of: time()?, heard_at: -1 }))
}

/// Gives the message and the partition of the task that sent it.
#[inline]
pub(crate) fn read(raw: RawRecord<'_>, wanted: &FieldNames) -> Result<(usize, Message), DataError> {
    let mut input = Reader(raw.value.unwrap_or_default());
    let [version, flags] = input.array()?;
    if version != VERSION {
        return Err(DataError::new(format_args!(
            "it has format version {version}, and this Rillway reads version {VERSION}: another program or a later release wrote it"
        )));
    }
    let from = usize::try_from(input.int()?).map_err(|_| Reader::damaged())?;
    if flags & MARK != 0 {
        return Ok((from, Message::Mark(read_mark(flags, &mut input)?)));
    }
    let timestamp = Some(input.int()?).filter(|time| (0..=MAX_TIMESTAMP).contains(time)).ok_or_else(Reader::damaged)?;
    let stamp = timestamp.saturating_add(input.int()?).clamp(-1, MAX_TIMESTAMP);
    let key = key::read(&mut Reader(raw.key.unwrap_or_default()))?;
    let record = Record { key, value: input.value(wanted)?, timestamp, headers: raw.headers.clone() };
    let old =
        if flags & HAS_OLD == 0 { None } else { Some(Row { timestamp: input.int()?, value: input.value(wanted)? }) };
    let change = Change { record, old, superseded: flags & SUPERSEDED != 0, expired: flags & EXPIRED != 0 };
    Ok((from, Message::Change { change, stamp }))
}
