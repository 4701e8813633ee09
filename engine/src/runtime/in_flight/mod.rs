//! Lets a task commit between two [pieces](super::piece) of a batch, as Flink's unaligned checkpoints do.
//!
//! Such a commit has the offsets behind the whole batch. What is left of the batch goes with it, as rows of one of the
//! task's stores, and whoever next starts the task finishes that first. The rows hold sections, each cut into chunks,
//! and a chunk that has not changed is not written again:
//!
//! | Section | Holds |
//! |---|---|
//! | 0 | The version, and how far each node has come |
//! | 1 | The batch's input records, with their labels |
//! | 2 | Output that is ahead of its turn |
//! | 3 | What was replaced in tables that have run ahead of their joins |
//! | 4 and on | The records that wait at each node, the last first, so that only the end changes as they are taken |
//!
//! The next owner may run another version of the application, so nodes go by their [identities](identity).

mod codec;
mod identity;

use std::collections::{BTreeMap, BTreeSet};

use rillway_record::{DataError, Reader, RecordBuffer, Value, write_bytes, write_int};
use rillway_state::{Row, Space, StateError, Undo, after_prefix};

use self::codec::{
    read_item, read_number, read_position, read_progress, read_raw, read_sent, write_item, write_position,
    write_progress, write_raw, write_sent,
};
use self::identity::Identity;
use super::batch_state::{BatchState, Picked};
use super::dead_letter::is_passed_over;
use super::order::Label;
use super::task_state::TaskState;
use super::{BadRecord, Program, SubTopology, Task, TaskError};

const VERSION: u8 = 1;
const CHUNK_BYTES: usize = 256 << 10;

const NODES: u32 = 0;
const INPUTS: u32 = 1;
const OUTPUT: u32 = 2;
const TABLES: u32 = 3;
const FIRST_QUEUE: u32 = 4;

type Sections = BTreeMap<u32, Vec<u8>>;

/// Why saved work cannot be taken up.
enum Obstacle {
    Damage(StateError),
    /// This version lacks the node or topic with this name.
    Gone(String),
}

impl From<DataError> for Obstacle {
    fn from(error: DataError) -> Self {
        Self::Damage(StateError::Damaged(format!("the rest of a batch cannot be read: {error}")))
    }
}

impl Task {
    /// Writes the rest of a suspended batch to the store, and deletes what was saved before and is no longer needed.
    pub(super) fn save_in_flight(&mut self) -> Result<(), TaskError> {
        let (batch, mut state) = (self.shared.batch.borrow(), self.shared.state.borrow_mut());
        let mut rows = BTreeSet::new();
        if let Some(index) = self.in_flight_store.filter(|_| batch.is_suspended) {
            let sections = write(&self.shared.plan, self.shared.sub_topology(), &batch, &state);
            let unstorable = |cause| StateError::Unstorable(format!("a record that waits for its turn is {cause}"));
            let store = &mut state.store(index).store;
            for (section, bytes) in sections.map_err(unstorable)? {
                for (chunk, number) in bytes.chunks(CHUNK_BYTES).zip(0u32..) {
                    let key = Space::InFlight.key(&[&section.to_be_bytes(), &number.to_be_bytes()]);
                    if !matches!(store.get(&key)?, Some(Row { value: Value::Bytes(saved), .. }) if *saved == *chunk) {
                        store.put(key.clone(), Some(Row::new(Value::Bytes(chunk.into()), 0)));
                    }
                    rows.insert((index, key));
                }
            }
        }
        self.in_flight_rows.difference(&rows).for_each(|(index, key)| state.store(*index).store.put(key.clone(), None));
        self.in_flight_rows = rows;
        Ok(())
    }

    /// Takes up the batch that the stores hold, if any. `is_expected` says that the offsets were committed with one.
    pub(super) fn load_in_flight(&mut self, is_expected: bool) -> Result<(), TaskError> {
        let (mut batch, mut state) = (self.shared.batch.borrow_mut(), self.shared.state.borrow_mut());
        let (all, mut sections) = (Space::InFlight.key(&[]), Sections::new());
        for &index in &self.stores {
            for (key, row) in state.store(index).store.scan(&all, &after_prefix(&all), usize::MAX)? {
                let (Some(section), Value::Bytes(chunk)) = (key[1..].first_chunk(), &row.value) else { continue };
                sections.entry(u32::from_be_bytes(*section)).or_default().extend_from_slice(chunk);
                self.in_flight_rows.insert((index, key));
            }
        }
        let part = self.shared.sub_topology();
        let (node, cause) = if sections.is_empty() {
            if !is_expected {
                return Ok(());
            }
            let cause = "the store that kept it has been cleared or dropped; `rillway reset` works the input off again";
            (part.nodes[0].name.clone(), cause)
        } else {
            match read(&self.shared.plan, part, &sections, &mut batch, &mut state) {
                Ok(()) => return Ok(()),
                Err(Obstacle::Damage(error)) => return Err(error.into()),
                Err(Obstacle::Gone(name)) => (
                    name,
                    "this version has no such step to take it up; `rillway rollback` lets the last one finish, and the \
                     edit can then be submitted again",
                ),
            }
        };
        let (place, offset) = (batch.inputs[0].place.clone(), batch.inputs[0].offset());
        let record = Box::new(BadRecord::InFlight { place, offset });
        self.lost_batch = Some(TaskError::Held { record, node, cause: cause.into() });
        Ok(())
    }

    /// Fails the task if it cannot finish its last batch, unless its user has skipped that.
    pub(super) fn report_lost_batch(&mut self, state: &mut TaskState) {
        if let Some(error) = self.lost_batch.take_if(|_| !self.started).filter(|it| !is_passed_over(it, state)) {
            state.fatal = Some(error);
        }
    }
}

fn write(plan: &Program, part: &SubTopology, batch: &BatchState, state: &TaskState) -> Result<Sections, DataError> {
    let (mut sections, mut out) = (Sections::new(), vec![VERSION]);
    let counts = [batch.flushes, state.last_family, state.reported.len() as u32];
    counts.iter().chain(&state.reported).for_each(|number| write_int((*number).into(), &mut out));
    for ((progress, identity), section) in state.nodes.iter().zip(Identity::of_nodes(part)).zip(FIRST_QUEUE..) {
        identity.write(&mut out);
        write_progress(progress, &mut out)?;
        let queue = sections.entry(section).or_default();
        progress.waiting.iter().rev().try_for_each(|item| write_item(item, queue))?;
    }
    sections.insert(NODES, out);

    let out = sections.entry(INPUTS).or_default();
    [batch.stream_time_before, batch.labels.len() as i64].into_iter().for_each(|number| write_int(number, out));
    batch.labels.iter().chain([&batch.last_label]).for_each(|label| label.write(0, out));
    for (picked, (_, origin, raw)) in batch.picked.iter().zip((0..).map_while(|index| batch.raw(index))) {
        write_bytes(origin.topic.as_bytes(), out);
        [origin.offset.0, picked.stream_time].into_iter().for_each(|number| write_int(number, out));
        write_raw(raw, out);
    }

    let out = sections.entry(OUTPUT).or_default();
    for (position, (topic, route, raw)) in state.sent_at.iter().zip(state.outbox.iter()) {
        write_sent(position, &state.outbox.topics()[topic], route, raw, out);
    }

    let out = sections.entry(TABLES).or_default();
    for (held, store) in state.stores.iter().zip(&plan.0.stores) {
        for (position, undos) in held.iter().flat_map(|held| &held.ahead) {
            write_bytes(store.name.as_bytes(), out);
            write_position(position, out);
            write_int(undos.len() as i64, out);
            undos.iter().try_for_each(|undo| undo.write(out)).map_err(DataError::new)?;
        }
    }
    Ok(sections)
}

/// Makes the saved batch the current one. It changes nothing if something is [gone](Obstacle::Gone).
fn read(
    plan: &Program,
    part: &SubTopology,
    sections: &Sections,
    batch: &mut BatchState,
    state: &mut TaskState,
) -> Result<(), Obstacle> {
    let section = |number| Reader(sections.get(&number).map_or(&[], Vec::as_slice));
    let (mut input, own, mut nodes) = (section(NODES), Identity::of_nodes(part), BTreeMap::new());
    match input.byte()? {
        VERSION => {}
        other => return Err(Obstacle::Damage(StateError::UnknownVersion(other))),
    }
    let (flushes, last_family) = (read_number(&mut input)?, read_number(&mut input)?);
    let reported = (0..input.count()?).map(|_| read_number(&mut input)).collect::<Result<_, _>>()?;
    for number in FIRST_QUEUE.. {
        if input.0.is_empty() {
            break;
        }
        let (identity, mut progress) = (Identity::read(&mut input)?, read_progress(&mut input, &batch.fields)?);
        let mut queue = section(number);
        while !queue.0.is_empty() {
            progress.waiting.push_front(read_item(&mut queue, &batch.fields)?);
        }
        let items = || progress.waiting.iter().chain(progress.started.iter().map(|started| &started.item));
        let fits = |node: &usize| items().all(|item| usize::from(item.tag.port) < part.nodes[*node].edges.len());
        let can_resume = |node: &usize| progress.started.is_none() || own[*node].list == identity.list;
        match identity.find_among(&own).filter(fits).filter(can_resume) {
            Some(node) if !nodes.contains_key(&node) => _ = nodes.insert(node, progress),
            _ if progress.has_work() => return Err(Obstacle::Gone(identity.name)),
            _ => {}
        }
    }

    let (mut input, mut records, mut picked) = (section(INPUTS), RecordBuffer::default(), Vec::new());
    let stream_time_before = input.int()?;
    let mut labels = (0..=input.count()?).map(|_| Label::read(0, &mut input)).collect::<Result<Vec<_>, _>>()?;
    while !input.0.is_empty() {
        let topic = input.text()?;
        let own = batch.inputs.iter().position(|own| *own.place.topic == *topic);
        let (own, index) = (own.ok_or_else(|| Obstacle::Gone(topic.into()))?, picked.len() as u32);
        let (offset, stream_time) = (rillway_record::Offset(input.int()?), input.int()?);
        read_raw(&mut input, |raw| records.push(offset, raw))?;
        picked.push(Picked { input: own as u32, index, stream_time });
    }

    let mut input = section(OUTPUT);
    while !input.0.is_empty() {
        read_sent(&mut input, |position, topic, route, raw| {
            state.send(batch.ordered.then_some(position), topic, route, raw)
        })?;
    }

    let mut input = section(TABLES);
    while !input.0.is_empty() {
        let (name, position) = (input.text()?, read_position(&mut input)?);
        let undos = (0..input.count()?).map(|_| Undo::read(&mut input, &batch.fields));
        let undos = undos.collect::<Result<_, _>>().map_err(Obstacle::Damage)?;
        let held = plan.0.stores.iter().position(|store| store.name == name).and_then(|it| state.stores[it].as_mut());
        if let Some(held) = held.filter(|held| held.history.is_some()) {
            held.ahead.push((position, undos));
        }
    }

    nodes.into_iter().for_each(|(node, progress)| state.nodes[node] = progress);
    (state.last_family, state.reported) = (last_family, reported);
    batch.last_label = labels.pop().unwrap_or(Label::FIRST);
    (batch.labels, batch.picked, batch.inherited) = (labels, picked, Some(records));
    (batch.is_suspended, batch.flushes, batch.stream_time_before) = (true, flushes, stream_time_before);
    Ok(())
}
