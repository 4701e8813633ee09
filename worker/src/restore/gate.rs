//! Keeps a source table's restore from reading past what its task has committed.

use rillway_log::{Consumer, Fetched, LogError};
use rillway_record::{Offset, TopicPartition};

/// Records from `limit` on are the owner's to process. Applied early, a join would see the future.
pub(super) struct Gate {
    pub limit: Offset,
    /// The rest of the one fetch that reached past the limit.
    held: Option<Fetched>,
}

/// A consumer of one partition that seems to end at the gate's limit.
pub(super) struct Gated<'a> {
    pub gate: &'a mut Gate,
    pub consumer: &'a mut dyn Consumer,
}

impl Gate {
    pub fn up_to(limit: Offset) -> Self {
        Self { limit, held: None }
    }

    /// A higher limit would let more records through.
    pub fn holds_records(&self) -> bool {
        self.held.is_some()
    }

    fn pass(&mut self, mut fetched: Fetched) -> Fetched {
        let limit = self.limit;
        if fetched.records.iter().next_back().is_some_and(|(offset, _)| *offset >= limit) {
            if *fetched.records.get(0).0 >= limit {
                self.held = Some(fetched);
                return Fetched { position: limit, end: Some(limit), at_end: true, ..Fetched::default() };
            }
            let mut rest = Fetched { position: fetched.position, ..Fetched::default() };
            for (offset, record) in std::mem::take(&mut fetched.records).iter() {
                let part = if *offset < limit { &mut fetched } else { &mut rest };
                part.records.push(*offset, record);
            }
            self.held = Some(rest);
        }
        let position = fetched.position.min(limit);
        Fetched { position, end: Some(limit), at_end: position == limit, ..fetched }
    }
}

impl Consumer for Gated<'_> {
    fn assign(&mut self, place: &TopicPartition, from: Offset) -> Result<(), LogError> {
        self.gate.held = None;
        self.consumer.assign(place, from)
    }

    fn unassign(&mut self, place: &TopicPartition) -> Result<(), LogError> {
        self.consumer.unassign(place)
    }

    fn fetch(&mut self, place: &TopicPartition, max_records: usize) -> Result<Fetched, LogError> {
        let fetched = match self.gate.held.take() {
            Some(held) => held,
            None => self.consumer.fetch(place, max_records)?,
        };
        Ok(self.gate.pass(fetched))
    }

    fn trouble(&mut self) -> Option<String> {
        self.consumer.trouble()
    }
}

#[cfg(test)]
mod tests {
    use rillway_record::RawRecord;

    use super::*;

    #[test]
    fn records_pass_once_each_as_the_limit_rises_over_gaps() {
        let mut fetched = Fetched { position: Offset(12), ..Fetched::default() };
        [1, 2, 5, 9].into_iter().for_each(|at| fetched.records.push(Offset(at), RawRecord::new(None, None, 0)));
        let mut gate = Gate { held: Some(fetched), limit: Offset(0) };
        let mut raise_to = |limit| {
            gate.limit = Offset(limit);
            let held = gate.held.take().unwrap();
            let Fetched { records, position, at_end, .. } = gate.pass(held);
            (records.iter().map(|(offset, _)| offset.0).collect::<Vec<_>>(), position.0, at_end)
        };
        assert_eq!(raise_to(1), (vec![], 1, true));
        assert_eq!(raise_to(4), (vec![1, 2], 4, true));
        assert_eq!(raise_to(5), (vec![], 5, true));
        assert_eq!(raise_to(9), (vec![5], 9, true));
        assert_eq!(raise_to(20), (vec![9], 12, false));
        assert!(!gate.holds_records());
    }
}
