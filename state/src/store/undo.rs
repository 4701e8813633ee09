//! Keeps the end of a journal beyond a commit, so that a join can still read the store as it was.

use rillway_record::key::KeyBytes;
use rillway_record::{FieldNames, Reader, write_bytes, write_int};

use super::{Entry, Generation, Savepoint, Store, Swap};
use crate::{Cell, Row, StateError};

/// What one write replaced.
#[derive(Clone)]
pub struct Undo(Replaced);

#[derive(Clone)]
enum Replaced {
    Row(KeyBytes, Option<Row>),
    Cell(Cell, i64),
}

impl Store {
    /// What the writes from `from` up to `to` replaced, in order. It leaves the store as it was at `from`.
    pub fn undos(&mut self, from: Savepoint, to: Savepoint) -> Result<Vec<Undo>, StateError> {
        let mut undos = Vec::new();
        for index in (from.0..to.0).rev() {
            self.seek(Savepoint(index));
            // The journal itself may only say that the row was not cached.
            undos.push(Undo(match &self.journal[index] {
                Swap::Cell(cell, _) => Replaced::Cell(*cell, self.cell(*cell)),
                Swap::Entry(key, _) => {
                    let key = key.clone();
                    let row = self.get(&key)?;
                    Replaced::Row(key, row)
                }
            }));
        }
        undos.reverse();
        Ok(undos)
    }

    /// Puts a write that the store already has back into the journal. It can be sought over, but not rolled back.
    pub fn recall(&mut self, Undo(replaced): Undo) {
        let swap = match replaced {
            Replaced::Cell(cell, number) => {
                self.cells.resize(self.cells.len().max(cell.0 + 1), -1);
                Swap::Cell(cell, number)
            }
            Replaced::Row(key, row) => {
                Swap::Entry(key, Some(Entry { row, written: Generation(0), never_stored: false, used: true, bytes: 0 }))
            }
        };
        self.record(swap);
    }
}

impl Undo {
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), StateError> {
        match &self.0 {
            Replaced::Cell(cell, number) => [cell.0 as i64, *number].into_iter().for_each(|it| write_int(it, out)),
            Replaced::Row(key, row) => {
                let mut bytes = Vec::new();
                row.iter().try_for_each(|row| row.encode(&mut bytes)).map_err(StateError::damaged)?;
                write_int(-1, out);
                [&key[..], &bytes].into_iter().for_each(|it| write_bytes(it, out));
            }
        }
        Ok(())
    }

    pub fn read(input: &mut Reader<'_>, wanted: &FieldNames) -> Result<Self, StateError> {
        if let Ok(cell) = u16::try_from(input.int().map_err(StateError::damaged)?) {
            return Ok(Self(Replaced::Cell(Cell(cell.into()), input.int().map_err(StateError::damaged)?)));
        }
        let (key, row) = (input.bytes().map_err(StateError::damaged)?, input.bytes().map_err(StateError::damaged)?);
        let row = (!row.is_empty()).then(|| Row::decode(row, wanted)).transpose()?;
        Ok(Self(Replaced::Row(KeyBytes::from_slice(key), row)))
    }
}
