//! What the `over` step needs of an [`Aggregation`]: to move the *frame* of records that its aggregates see.
//!
//! A record is kept as its *inputs*: a list of what each aggregate takes from it, or NULL where a `FILTER` leaves it out.
//! Those are smaller than the record, and taking them out again cannot fail as evaluating them could.

use rillway_record::key::ordered;
use rillway_record::{DataError, Value};

use super::{Aggregation, Part};
use crate::Scope;
use crate::aggregate::heap::{self, Heap};
use crate::aggregate::{Change, Input, Kind, MultisetStore};
use crate::node::Env;
use crate::slots::damaged;

impl Part {
    /// `lag` sees each record once, whatever the frame is.
    fn is_framed(&self) -> bool {
        !matches!(self.accumulator.kind, Kind::Lag { .. })
    }

    fn take(
        &self,
        input: &Value,
        change: Change,
        slots: &mut [Value],
        store: &mut dyn MultisetStore,
    ) -> Result<(), DataError> {
        match input {
            Value::Null => Ok(()),
            Value::List(input) if let [value, terms @ ..] = &input[..] => {
                self.accumulator.kind.apply(change, slots, (value, &Vec::from_iter(terms)), store)
            }
            _ => Err(damaged()),
        }
    }
}

impl Aggregation {
    /// Adds the record in hand, and gives the new state and the record's inputs. `arrival` rises with each record.
    /// Under [`Input::LastRows`], the oldest record leaves once there are too many.
    pub fn push(
        &self,
        state: &Value,
        scope: &Scope<'_>,
        arrival: i64,
        store: &mut dyn MultisetStore,
    ) -> Result<(Value, Value), DataError> {
        let (mut inputs, scope) = (Vec::new(), Scope { item: &Value::Int(arrival), ..*scope });
        let state = self.update(state, 0, |part, slots| {
            let input = part.accumulator.input(Env::new(&scope))?;
            part.take(&input, Change::Add, slots, store)?;
            inputs.push(if part.is_framed() { input } else { Value::Null });
            Ok(())
        })?;
        let inputs = Value::from(inputs);
        let queue = self.0.parts.last().filter(|part| part.accumulator.kind == Kind::Queue);
        let (Input::LastRows(most), Some(queue)) = (self.input(), queue) else { return Ok((state, inputs)) };
        let mut slots = self.slots(&state)?.to_vec();
        let (mut kept, mut oldest) = (Heap::read(&slots[queue.slots.clone()])?, None);
        kept.change((&heap::with_value(ordered(arrival).into(), &inputs)?, 1), 1, store)?;
        if kept.len() > most.into() {
            let entry = kept.first()?.ok_or_else(damaged)?.0.to_vec();
            kept.change((&entry, -1), 1, store)?;
            oldest = Some(heap::value_of(&entry)?);
        }
        kept.write(&mut slots[queue.slots.clone()]);
        let state = Value::from(slots);
        Ok((oldest.map_or(Ok(state.clone()), |oldest| self.reframe(&state, &oldest, Change::Subtract, store))?, inputs))
    }

    /// Brings an earlier record into the frame, or takes it out.
    pub fn reframe(
        &self,
        state: &Value,
        inputs: &Value,
        change: Change,
        store: &mut dyn MultisetStore,
    ) -> Result<Value, DataError> {
        let Value::List(inputs) = inputs else { return Err(damaged()) };
        let mut inputs = inputs.iter();
        self.update(state, 0, |part, slots| part.take(inputs.next().ok_or_else(damaged)?, change, slots, store))
    }

    /// Takes all records out of the frame.
    pub fn clear(&self, state: &Value, store: &mut dyn MultisetStore) -> Result<Value, DataError> {
        self.release(state, store)?;
        self.update(state, 0, |part, slots| {
            if part.is_framed() {
                slots.clone_from_slice(&self.0.initial[part.slots.clone()]);
            }
            Ok(())
        })
    }

    /// Whether it calls `lag`, and so needs a group's state however old that is.
    pub fn has_lag(&self) -> bool {
        !self.0.parts.iter().all(Part::is_framed)
    }
}
