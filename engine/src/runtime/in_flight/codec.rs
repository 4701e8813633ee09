//! The bytes of the things that a suspended batch holds.

use std::sync::Arc;

use rillway_record::{
    DataError, FieldNames, Headers, Partition, RawRecord, Reader, Record, Route, write_bytes, write_int, write_value,
};
use rillway_state::Row;

use crate::runtime::Change;
use crate::runtime::item::{Item, Position, Tag};
use crate::runtime::order::Label;
use crate::runtime::piece::{Family, NodeProgress, Rest, Started};

fn write_flags<const N: usize>(flags: [bool; N], out: &mut Vec<u8>) {
    out.push(flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag)));
}

fn read_flags<const N: usize>(input: &mut Reader<'_>) -> Result<[bool; N], DataError> {
    input.byte().map(|bits| std::array::from_fn(|index| bits >> index & 1 == 1))
}

pub(super) fn read_number<T: TryFrom<i64>>(input: &mut Reader<'_>) -> Result<T, DataError> {
    input.int()?.try_into().map_err(|_| Reader::damaged())
}

pub(super) fn write_position(Position { index, path }: &Position, out: &mut Vec<u8>) {
    [*index, path.len() as u32].iter().chain(path).for_each(|number| write_int((*number).into(), out));
}

pub(super) fn read_position(input: &mut Reader<'_>) -> Result<Position, DataError> {
    let index = read_number(input)?;
    Ok(Position { index, path: (0..input.count()?).map(|_| read_number(input)).collect::<Result<_, _>>()? })
}

pub(super) fn write_item(Item { change, tag }: &Item, out: &mut Vec<u8>) -> Result<(), DataError> {
    let Change { record, old, superseded, expired } = change;
    write_flags([*superseded, *expired, tag.released, old.is_some(), tag.label.is_some()], out);
    write_position(&tag.position, out);
    let numbers = [tag.stamp, tag.port.into(), tag.combined.into(), tag.family.into(), record.timestamp];
    numbers.into_iter().for_each(|number| write_int(number, out));
    tag.label.iter().for_each(|label| label.write(0, out));
    write_value(&record.key, out)?;
    write_value(&record.value, out)?;
    record.headers.write(out);
    if let Some(old) = old {
        let mut row = Vec::new();
        old.encode(&mut row)?;
        write_bytes(&row, out);
    }
    Ok(())
}

pub(super) fn read_item(input: &mut Reader<'_>, wanted: &FieldNames) -> Result<Item, DataError> {
    let [superseded, expired, released, has_old, has_label] = read_flags(input)?;
    let (position, stamp, port) = (read_position(input)?, input.int()?, read_number(input)?);
    let (combined, family, timestamp) = (read_number(input)?, read_number(input)?, input.int()?);
    let label = has_label.then(|| Label::read(0, input).map(Arc::new)).transpose()?;
    let record =
        Record { key: input.value(wanted)?, value: input.value(wanted)?, timestamp, headers: Headers::read(input)? };
    let old = has_old.then(|| Row::decode(input.bytes()?, wanted).map_err(DataError::new)).transpose()?;
    let tag = Tag { position, stamp, released, port, combined, family, label };
    Ok(Item { change: Change { record, old, superseded, expired }, tag })
}

/// Writes all but the records that wait.
pub(super) fn write_progress(progress: &NodeProgress, out: &mut Vec<u8>) -> Result<(), DataError> {
    let fires = progress.started.as_ref().is_some_and(|started| matches!(started.rest, Rest::Timers(_)));
    write_flags([progress.paused_at.is_some(), progress.started.is_some(), fires], out);
    let numbers = [progress.passed.into(), progress.family.number.into(), progress.family.records as i64];
    numbers.into_iter().for_each(|number| write_int(number, out));
    progress.paused_at.iter().for_each(|cut| write_position(cut, out));
    let Some(Started { item, emitted, rest }) = progress.started.as_deref() else { return Ok(()) };
    write_item(item, out)?;
    write_int((*emitted).into(), out);
    match rest {
        Rest::Record(place) => write_bytes(place, out),
        Rest::Timers(now) => write_int(*now, out),
    }
    Ok(())
}

pub(super) fn read_progress(input: &mut Reader<'_>, wanted: &FieldNames) -> Result<NodeProgress, DataError> {
    let ([is_paused, has_started, fires], passed) = (read_flags(input)?, read_number(input)?);
    let family = Family { number: read_number(input)?, records: read_number(input)? };
    let paused_at = is_paused.then(|| read_position(input)).transpose()?;
    let mut progress = NodeProgress { paused_at, passed, family, ..NodeProgress::default() };
    if has_started {
        let (item, emitted) = (read_item(input, wanted)?, read_number(input)?);
        let rest = if fires { Rest::Timers(input.int()?) } else { Rest::Record(input.bytes()?.into()) };
        progress.started = Some(Box::new(Started { item, emitted, rest }));
    }
    Ok(progress)
}

pub(super) fn write_raw(raw: RawRecord<'_>, out: &mut Vec<u8>) {
    write_flags([raw.key.is_some(), raw.value.is_some()], out);
    raw.key.into_iter().chain(raw.value).for_each(|bytes| write_bytes(bytes, out));
    write_int(raw.timestamp, out);
    raw.headers.write(out);
}

pub(super) fn read_raw(input: &mut Reader<'_>, take: impl FnOnce(RawRecord<'_>)) -> Result<(), DataError> {
    let [has_key, has_value] = read_flags(input)?;
    let (key, value) = (has_key.then(|| input.bytes()).transpose()?, has_value.then(|| input.bytes()).transpose()?);
    take(RawRecord { key, value, timestamp: input.int()?, headers: &Headers::read(input)? });
    Ok(())
}

pub(super) fn write_sent(position: &Position, topic: &str, route: Route, raw: RawRecord<'_>, out: &mut Vec<u8>) {
    let (Route::To(Partition(number)) | Route::Hash(number)) = route;
    write_position(position, out);
    write_bytes(topic.as_bytes(), out);
    write_flags([matches!(route, Route::Hash(_))], out);
    write_int(number.into(), out);
    write_raw(raw, out);
}

pub(super) fn read_sent(
    input: &mut Reader<'_>,
    take: impl FnOnce(&Position, &Arc<str>, Route, RawRecord<'_>),
) -> Result<(), DataError> {
    let (position, topic, [is_hash], number) =
        (read_position(input)?, input.text()?, read_flags(input)?, read_number(input)?);
    let route = if is_hash { Route::Hash(number) } else { Route::To(Partition(number)) };
    read_raw(input, |raw| take(&position, &topic.into(), route, raw))
}
