//! What is fuzzed. A reader also asserts what must hold of all that it accepts.

mod changelogs;
mod expressions;
mod frames;
mod topologies;
mod values;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;

/// Words for how an input was taken, or the message that refused it.
pub type Outcome = Result<String, String>;

pub trait Reader {
    /// A valid input, or one that is nearly so.
    fn generate(&self, random: &mut Rng) -> Vec<u8>;

    fn damage(&self, input: &mut Vec<u8>, random: &mut Rng) {
        crate::mutate::bytes(input, random);
    }

    fn read(&self, input: &[u8]) -> Outcome;
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Values,
    Expressions,
    Topologies,
    Frames,
    Changelogs,
}

impl Kind {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no kind is hidden").get_name().into()
    }

    pub fn reader(self) -> Result<Box<dyn Reader>> {
        Ok(match self {
            Self::Values => Box::new(values::Values::new()),
            Self::Expressions => Box::new(expressions::Expressions::new()?),
            Self::Topologies => Box::new(topologies::Topologies::new()?),
            Self::Frames => Box::new(frames::Frames),
            Self::Changelogs => Box::new(changelogs::Changelogs::new()?),
        })
    }
}

fn refusal(error: impl ToString) -> String {
    error.to_string()
}
