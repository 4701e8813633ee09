//! The envelopes that processes exchange and store, in each version. The first byte says which message.

use anyhow::Result;
use fastrand::Rng;
use rillway_proto::cluster::{CoordinatorReply, WorkerRequest};
use rillway_proto::query::{StoreAnswer, StoreQuery};
use rillway_proto::release::{PlanReply, PlanRequest, RowsReply, RowsRequest};
use rillway_record::envelope::{NEWEST, Versioned, open, seal, seal_preferring};
use rillway_state::Checkpoint;

use super::{Outcome, Reader, refusal};
use crate::invent::invent;
use crate::samples::{self, LonePlan};

struct Message {
    /// Takes the envelope's version.
    generate: fn(&mut Rng, u8) -> Option<Vec<u8>>,
    read: fn(&[u8]) -> Outcome,
}

/// The large ones are here twice.
const MESSAGES: [Message; 12] = [
    message::<LonePlan>(),
    message::<WorkerRequest>(),
    message::<WorkerRequest>(),
    message::<CoordinatorReply>(),
    message::<CoordinatorReply>(),
    message::<StoreQuery>(),
    message::<StoreAnswer>(),
    message::<Checkpoint>(),
    message::<PlanRequest>(),
    message::<PlanReply>(),
    message::<RowsRequest>(),
    message::<RowsReply>(),
];

const fn message<T: Versioned>() -> Message {
    Message {
        generate: |random, version| {
            seal_preferring(&invent::<T>(random)?, version).ok().filter(|sealed| sealed[0] == version)
        },
        read: |bytes| {
            let contents = open::<T>(bytes).map_err(refusal)?;
            for version in 1..=NEWEST {
                let sealed = seal_preferring(&contents, version).map_err(refusal)?;
                let again = open::<T>(&sealed).and_then(|contents| seal_preferring(&contents, version));
                assert_eq!(again.map(|again| again.len()).map_err(refusal), Ok(sealed.len()), "{}", T::NAME);
            }
            Ok(())
        },
    }
}

pub struct Frames {
    /// Real ones, as inputs.
    plans: Vec<Vec<u8>>,
}

impl Frames {
    pub fn new() -> Result<Self> {
        let input = |plan| Ok([vec![0], seal(&LonePlan::from(plan))?].concat());
        Ok(Self { plans: samples::plans(&samples::topologies()?)?.into_iter().map(input).collect::<Result<_>>()? })
    }
}

impl Reader for Frames {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        if random.u8(..8) == 0 {
            return self.plans[random.usize(..self.plans.len())].clone();
        }
        let (which, version) = (random.usize(..MESSAGES.len()), random.u8(1..=NEWEST));
        // Most of what is made up for a large message is refused, or does not fit the first version.
        let frame = (0..100_000).find_map(|_| (MESSAGES[which].generate)(random, version));
        [vec![which as u8], frame.expect("each message can be made up in each version")].concat()
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let (which, frame) = input.split_first().ok_or("it is empty")?;
        (MESSAGES[usize::from(*which) % MESSAGES.len()].read)(frame)
    }
}
