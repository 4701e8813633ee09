//! Steps that part, merge, move and group streams.

use rillway_plan::{Formula, Mistake, Op, Repartition, Work};

use super::{Builder, Grouped, Stream};

/// The most inputs of one node, and the most outputs.
pub(super) const MAX_INPUTS: usize = 256;

/// Gives the first of several streams that meet in one node.
pub(super) fn alike(streams: &[Stream]) -> Result<Stream, Mistake> {
    match streams {
        [] => Err(Mistake::new("there must be at least one input")),
        _ if streams.len() > MAX_INPUTS => Err(Mistake::new(format_args!("the limit is {MAX_INPUTS} inputs"))),
        [first, rest @ ..] if rest.iter().all(|other| other.window == first.window) => Ok(*first),
        _ => Err(Mistake::new("the inputs' keys are not windowed alike; give them plain keys with `select_key` first")),
    }
}

impl Builder {
    /// A record takes the first branch whose condition holds, or that has none.
    pub fn branch(&mut self, stream: Stream, conditions: Vec<Option<Formula>>) -> Result<Vec<Stream>, Mistake> {
        let outputs = conditions.len();
        if !(1..=MAX_INPUTS).contains(&outputs) {
            return Err(Mistake::new(format_args!("a branch has from 1 to {MAX_INPUTS} arms")));
        }
        let first = self.then(stream, Op::Branch(conditions));
        Ok((0..outputs as u16).map(|output| Stream { output, ..first }).collect())
    }

    pub fn merge(&mut self, streams: &[Stream]) -> Result<Stream, Mistake> {
        let first = alike(streams)?;
        Ok(self.add_step(Op::Merge.into(), streams.iter().map(|stream| stream.edge()).collect(), first))
    }

    /// Without `partitions`, it keeps the stream's count.
    pub fn repartition(&mut self, stream: Stream, chosen: Repartition) -> Result<Stream, Mistake> {
        chosen.check()?;
        chosen.name.as_ref().ok_or_else(|| Mistake::new("a repartition that stands beside no store needs a name"))?;
        Ok(Stream { node: self.add_node(Work::Repartition(chosen), vec![stream.edge()]), output: 0, ..stream })
    }

    /// Without `by`, by the key.
    pub fn group(&mut self, stream: Stream, by: Option<Formula>) -> Grouped {
        let records = by.clone().map_or(stream, |key| self.then(stream, Op::SelectKey(key)));
        Grouped { by, records, from_table: false, table: None }
    }
}
