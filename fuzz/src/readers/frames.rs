//! The envelopes that processes exchange and store. The first byte says which message.

use fastrand::Rng;
use rillway_proto::cluster::{CoordinatorReply, WorkerRequest};
use rillway_proto::query::{StoreAnswer, StoreQuery};
use rillway_record::envelope::{Versioned, open, seal};
use rillway_state::Checkpoint;

use super::{Outcome, Reader, refusal};
use crate::invent::invent;
use crate::mutate;

struct Message {
    generate: fn(&mut Rng) -> Option<Vec<u8>>,
    read: fn(&[u8]) -> Outcome,
}

const MESSAGES: [Message; 7] = [
    message::<WorkerRequest>(),
    message::<WorkerRequest>(),
    message::<CoordinatorReply>(),
    message::<CoordinatorReply>(),
    message::<StoreQuery>(),
    message::<StoreAnswer>(),
    message::<Checkpoint>(),
];

const fn message<T: Versioned>() -> Message {
    Message {
        generate: |random| seal(&invent::<T>(random)?).ok(),
        read: |bytes| {
            let sealed = seal(&open::<T>(bytes).map_err(refusal)?).map_err(refusal)?;
            let reopened = open::<T>(&sealed).and_then(|contents| seal(&contents));
            assert_eq!(reopened.map(|again| again.len()).map_err(refusal), Ok(sealed.len()));
            Ok(format!("{}{}", "long".repeat(sealed.len().ilog2() as usize), T::NAME))
        },
    }
}

pub struct Frames;

impl Reader for Frames {
    fn generate(&self, random: &mut Rng) -> Vec<u8> {
        let which = random.usize(..MESSAGES.len());
        let frame = (0..1000).find_map(|_| (MESSAGES[which].generate)(random)).expect("a message can be made up");
        [vec![which as u8], frame].concat()
    }

    fn damage(&self, input: &mut Vec<u8>, random: &mut Rng) {
        let mut frame = input.split_off(1);
        mutate::bytes(&mut frame, random);
        input.append(&mut frame);
    }

    fn read(&self, input: &[u8]) -> Outcome {
        let (which, frame) = input.split_first().ok_or("it is empty")?;
        (MESSAGES[usize::from(*which) % MESSAGES.len()].read)(frame)
    }
}
