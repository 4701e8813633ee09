//! Plans and judges the logical plan that a Rust application submits, as a coordinator does. The first
//! byte says which sample is running.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use rillway_plan::{Graph, LogicalPlan, Plan, Work, edit};
use rillway_proto::release::PlanReply;
use rillway_record::envelope::{open, seal};
use rillway_topology::Topology;

use super::{Outcome, Reader, refusal};
use crate::invent::invent;
use crate::samples::{self, LonePlan};

pub struct Plans {
    samples: Vec<Plan>,
}

impl Plans {
    pub fn new() -> Result<Self> {
        Ok(Self { samples: samples::plans(&samples::topologies()?)? })
    }

    /// Gives one node a part from elsewhere, so that the parts no longer fit each other.
    fn graft(&self, graph: &mut Graph, random: &mut Rng) -> Option<()> {
        let donor = random.choice(&self.samples)?;
        let foreign = &random.choice(donor.nodes().collect::<Vec<_>>())?.step;
        let (other, store) = (random.choice(&graph.nodes)?.clone(), random.choice(&donor.stores).cloned());
        let node = random.choice(&mut graph.nodes)?;
        match (random.u8(..10), &mut node.work) {
            (0 | 1, Work::Step(step)) => *step = step.doing(foreign.op().clone()),
            (2, Work::Step(step)) => *step = step.doing(invent(random)?),
            (3, Work::Step(step)) => (step.stores, step.globals) = (foreign.stores.clone(), foreign.globals.clone()),
            (4, Work::Step(step)) => step.keyed = invent(random)?,
            (5, _) => node.edges = other.edges,
            (6, _) => node.name = other.name,
            (7, _) => *random.choice(&mut graph.stores)? = if random.bool() { store? } else { invent(random)? },
            (8, _) => node.work = other.work,
            _ => node.work = invent(random)?,
        }
        Some(())
    }
}

impl Reader for Plans {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let which = random.usize(..self.samples.len().min(256));
        let mut plan: LogicalPlan = self.samples[which].logical.clone();
        (0..random.u8(..3)).for_each(|_| _ = self.graft(Arc::make_mut(&mut plan.graph), random));
        [vec![which as u8], seal(&PlanReply(Ok(plan))).expect("it is small")].concat()
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let (which, frame) = input.split_first().ok_or("it is empty")?;
        let running = &self.samples[usize::from(*which) % self.samples.len()];
        let topology = Topology::from_logical(open::<PlanReply>(frame).map_err(refusal)?.0?).map_err(refusal)?;
        _ = topology.review();
        let first = topology.plan_offline(3, &[]).map_err(refusal)?;
        edit::Comparison::of_first(&first);
        let catalog = &first.layout().catalog;
        _ = topology.plan_handover(running.layout(), catalog);
        let next = topology.plan_edit(running, catalog, &[]).map_err(refusal)?;
        for (before, after) in [(running, &next), (&next, running)] {
            let comparison = edit::compare(before, after, &[])?;
            _ = (
                edit::check_handing_over(before, after, &comparison),
                edit::may_skip_drain(before, after, &comparison),
            );
        }
        // Every coordinator must be able to read what one of them records.
        let stored = LonePlan::from(next);
        assert!(open::<LonePlan>(&seal(&stored).map_err(refusal)?).is_ok_and(|read| read == stored));
        Ok(())
    }
}
