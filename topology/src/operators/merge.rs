use crate::Mistake;
use crate::graph::{Builder, Hints, Step, Stream, Uses};
use crate::runtime::{Change, Context, Failure, Operator};

/// The most inputs of one node.
pub(super) const MAX_INPUTS: usize = 256;

#[derive(Clone)]
struct Pass;

impl Operator for Pass {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.emit(change);
        Ok(())
    }
}

pub(crate) fn pass(name: &'static str, detail: impl ToString) -> Step {
    Step { one_to_one: true, hints: Hints::passing(&Uses::NOTHING), ..Step::new(name, detail, Pass) }
}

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
    pub fn merge(&mut self, streams: &[Stream]) -> Result<Stream, Mistake> {
        let first = alike(streams)?;
        Ok(self.add_step(pass("merge", ""), streams.iter().map(|stream| stream.edge()).collect(), first))
    }
}
