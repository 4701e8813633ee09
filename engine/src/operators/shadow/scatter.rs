//! Sends each record of a changelog or an output topic to the task that is to have it, as an entry of a store.

use rillway_plan::{Entries, Keeper};
use rillway_record::{Format, Partition, Partitioner, Value};
use rillway_state::Space;

use super::gather::cells_from;
use super::owner::{Placement, key_of_entry};
use super::parcels::Parcels;
use super::unpublished::published_entry;
use crate::linker::Linker;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::source::Source;

#[derive(Clone)]
pub(crate) struct Scatter {
    reads: Reads,
    placement: Placement,
    parcels: Parcels,
    /// The last row of cells in the piece. Every task gets it.
    cells: Option<Vec<u8>>,
}

#[derive(Clone)]
enum Reads {
    Changelog { keeper: Keeper, partitioner: Partitioner, partitions: u32 },
    Published(Box<Source>),
}

impl Scatter {
    pub fn new(topic: &str, (format, partitions): (&Format, u32), entries: &Entries, link: &mut Linker<'_>) -> Self {
        let reads = match *entries {
            Entries::Changelog { keeper, partitioner, partitions, .. } => {
                Reads::Changelog { keeper, partitioner, partitions }
            }
            Entries::Published { ref source } => {
                Reads::Published(link.source(source, &source.topics.to_string()).into())
            }
        };
        let placement = Placement::new(link.format(format), partitions);
        Self { reads, placement, parcels: Parcels::new(topic), cells: None }
    }
}

impl Operator for Scatter {
    fn process(&mut self, Change { record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        let Value::Bytes(key) = record.key.plain() else { return Ok(()) };
        let value = if let Value::Bytes(value) = &record.value { Some(&value[..]) } else { None };
        let (keeper, partitioner, partitions) = match &self.reads {
            Reads::Changelog { keeper, partitioner, partitions } => (*keeper, *partitioner, *partitions),
            Reads::Published(source) => {
                let to = self.placement.of_output(source, key).map_err(|cause| cx.stop(cause))?;
                let (entry, row) = published_entry(key, value, cx.partition())?;
                return self.parcels.add(to, &entry, &row, cx);
            }
        };
        let to = match key_of_entry(keeper, key, value).map_err(|cause| cx.stop(cause))? {
            None => {
                if key[..] == [Space::Cells as u8] {
                    self.cells = value.map(Vec::from);
                }
                return Ok(());
            }
            Some(Value::Null) => Partition(cx.partition().0 % self.placement.partitions),
            // Such a row may have a twin in another partition, or belong to records with another key than its own.
            Some(own) if !self.placement.had_put(partitioner, &own, (cx.partition(), partitions)) => {
                return Err(cx.stop(format_args!(
                    "the row of {own:?} lies in partition {}, where its key does not belong, so rows cannot be moved \
                     by their keys; submit the topology with --rebuild",
                    cx.partition()
                )));
            }
            Some(own) => self.placement.of_key(&own).map_err(|cause| cx.stop(cause))?,
        };
        self.parcels.add(to, key, value.unwrap_or_default(), cx)
    }

    fn end_piece(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if let Some(cells) = self.cells.take() {
            let entry = cells_from(Some(cx.partition()));
            (0..self.placement.partitions).try_for_each(|to| self.parcels.add(Partition(to), &entry, &cells, cx))?;
        }
        self.parcels.send_all(cx)
    }
}
