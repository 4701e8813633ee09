//! Writes the entries that other tasks have sent into a store, and works out its cells from those of the old partitions.

use rillway_plan::Keeper;
use rillway_record::key::KeyBytes;
use rillway_record::{Partition, Reader, Value};
use rillway_state::{Cell, Multisets, Row, Space, StateError, Store, after_prefix};

use super::parcels::unpack;
use crate::runtime::{Change, Context, Failure, Operator};

/// The key under which a store keeps the last cells of an old partition, or the prefix of all such keys.
pub(super) fn cells_from(partition: Option<Partition>) -> KeyBytes {
    let number = partition.map(|partition| partition.0.to_be_bytes());
    Space::Cells.key(&[&[2], number.as_ref().map_or(&[], |number| &number[..])])
}

#[derive(Clone)]
pub(crate) struct Gather {
    /// The operator that the store is filled for, unless it is a sink.
    keeper: Option<Keeper>,
    follows_marks: bool,
    has_new_cells: bool,
}

impl Gather {
    pub fn new(keeper: Option<Keeper>, follows_marks: bool) -> Self {
        // A task that starts may have been stopped between two pieces.
        Self { keeper, follows_marks, has_new_cells: keeper.is_some() }
    }

    fn put(&mut self, key: &[u8], row: &[u8], cx: &mut Context<'_>) -> Result<(), StateError> {
        let row = (!row.is_empty()).then(|| Row::decode(row, &Default::default())).transpose()?;
        let store = cx.store();
        // Each old partition has a stack of its own, so their items cannot keep their places.
        if key.first() == Some(&(Space::Released as u8)) {
            return row.map_or(Ok(()), |item| Multisets::push_released(store, item));
        }
        self.has_new_cells |= key.starts_with(&cells_from(None));
        // The cells that count rows and bytes cannot be split, so they are counted anew.
        let counted = match self.keeper {
            Some(Keeper::LimitedTable) => Some(Space::OtherRows as u8),
            Some(Keeper::Suppress) => Some(Space::Rows as u8),
            _ => None,
        };
        if counted.is_some() && key.first().copied() == counted {
            let old = store.get(key)?;
            store.add(Cell::COUNT, i64::from(row.is_some()) - i64::from(old.is_some()));
            if self.keeper == Some(Keeper::Suppress) {
                store.add(Cell::BYTES, suppressed_bytes(row.as_ref()) - suppressed_bytes(old.as_ref()));
            }
        }
        store.put(KeyBytes::from_slice(key), row);
        Ok(())
    }

    /// Sets each cell so that it holds for the rows of all old partitions.
    fn merge_cells(&self, store: &mut Store) -> Result<(), Failure> {
        let (prefix, mut columns) = (cells_from(None), Vec::<Vec<i64>>::new());
        let rows = store.scan(&prefix, &after_prefix(&prefix), usize::MAX)?;
        for (_, row) in &rows {
            let Value::List(cells) = &row.value else { return Err(Reader::damaged().into()) };
            columns.resize(columns.len().max(cells.len()), Vec::new());
            for (column, cell) in columns.iter_mut().zip(cells.iter()) {
                column.extend(if let Value::Int(number @ 0..) = cell { Some(*number) } else { None });
            }
        }
        for (cell, set) in columns.into_iter().enumerate().map(|(index, set)| (Cell::at(index), set.into_iter())) {
            let merged = match self.keeper {
                _ if cell.is_hint() => continue,
                Some(Keeper::LimitedTable | Keeper::Suppress) if [Cell::COUNT, Cell::BYTES].contains(&cell) => continue,
                Some(Keeper::Other) if cell == Cell::ALL_TIMED && set.len() < rows.len() => None,
                _ if [Cell::SEQUENCE, Cell::UNFINISHED].contains(&cell) => set.max(),
                // The rest are clocks and flags. Under marks, a record's stamp tells that it is late, so the slowest
                // clock can stay. Otherwise only the fastest keeps a window shut whose row has already expired.
                _ if self.follows_marks || cell == Cell::SETTLED => set.min(),
                _ => set.max(),
            };
            store.set_cell(cell, merged.unwrap_or(-1));
        }
        Ok(())
    }
}

/// The size that `suppress` has noted in one of its rows.
fn suppressed_bytes(row: Option<&Row>) -> i64 {
    match row.map(|row| &row.value) {
        Some(Value::List(parts)) if let Some(Value::Int(size)) = parts.get(1) => *size,
        _ => 0,
    }
}

impl Operator for Gather {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        for [key, row] in unpack(&record.value).map_err(|cause| cx.stop(cause))? {
            self.put(key, row, cx)?;
        }
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.precedes_commit() && std::mem::take(&mut self.has_new_cells) {
            self.merge_cells(cx.store())
        } else {
            Ok(())
        }
    }
}
