//! Finds a node again in another version of the plan.
//!
//! Records that wait at a node have passed the steps before it, and have yet to pass those behind it. If either of those
//! is unchanged, each record gets all the steps of one version, and none twice.

use rillway_plan::{Op, Reads, Source};
use rillway_record::envelope::{self, Versioned};
use rillway_record::{DataError, Reader, write_bytes};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::runtime::SubTopology;

type Digest = [u8; 8];

pub(super) struct Identity {
    pub name: String,
    /// A digest of the steps that lead to the node, and one of its own step and all that follow.
    before: Digest,
    behind: Digest,
    /// A digest of the step, if it is a `flat_map`. That pauses at an index in its list, which means nothing in another
    /// list. Other steps pause at a key of their store, which outlasts an edit.
    pub list: Digest,
}

/// An operator, the topics that it reads, and how it reads them. A source leaves out columns that no step needs, so a
/// record that it has read may not suit other steps.
#[derive(Serialize, Deserialize)]
struct Step(Op, Vec<String>, Option<Source>);

impl Versioned for Step {
    const NAME: &'static str = "a step";
}

fn digest<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Digest {
    let whole = parts.fold(Sha256::new(), Sha256::chain_update).finalize();
    std::array::from_fn(|index| whole[index])
}

impl Identity {
    pub fn of_nodes(part: &SubTopology) -> Vec<Self> {
        let step = |index: usize| {
            let topics = part.inputs.iter().filter(|input| input.node == index).map(|input| input.topic.to_string());
            let node = &part.nodes[index];
            let source = if let Some(Reads::Topics { source, .. }) = &node.reads { Some(source.clone()) } else { None };
            envelope::seal(&Step(node.step.op().clone(), topics.collect(), source)).unwrap_or_default()
        };
        let (steps, mut all): (Vec<_>, Vec<Self>) = ((0..part.nodes.len()).map(step).collect(), Vec::new());
        for (node, step) in part.nodes.iter().zip(&steps) {
            let before = digest(node.edges.iter().flat_map(|edge| [&steps[edge.from][..], &all[edge.from].before]));
            let has_list = matches!(node.step.op(), Op::FlatMap { .. } | Op::FlatMapValues(_));
            let list = digest(has_list.then_some(&step[..]).into_iter());
            all.push(Self { name: node.name.clone(), before, behind: Digest::default(), list });
        }
        for (index, node) in part.nodes.iter().enumerate().rev() {
            let children = node.children.iter().map(|(child, _)| &all[*child].behind[..]);
            all[index].behind = digest(children.chain([&steps[index][..]]));
        }
        all
    }

    /// The index of the one node that stands for this one.
    pub fn find_among(&self, nodes: &[Self]) -> Option<usize> {
        let is_same =
            |node: &Self| node.name == self.name && (node.before == self.before || node.behind == self.behind);
        // A step that is inserted before it may have changed its name.
        let mut alike = (0..nodes.len()).filter(|node| nodes[*node].behind == self.behind);
        let only_alike = alike.next().filter(|_| alike.next().is_none());
        only_alike.or_else(|| nodes.iter().position(is_same))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_bytes(self.name.as_bytes(), out);
        out.extend(self.before.iter().chain(&self.behind).chain(&self.list));
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, DataError> {
        Ok(Self { name: input.text()?.into(), before: input.array()?, behind: input.array()?, list: input.array()? })
    }
}
