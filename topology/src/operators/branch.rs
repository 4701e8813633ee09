use super::merge::MAX_INPUTS;
use crate::Mistake;
use crate::graph::{Builder, Func, Hints, Step, Stream, Uses};
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
struct Branch(Vec<Option<Func<bool>>>);

impl Operator for Branch {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        for (output, condition) in self.0.iter().enumerate() {
            if condition.as_ref().map_or(Ok(true), |condition| condition.call(&cx.scope(&change.record)))? {
                cx.emit_to(output as u16, change);
                return Ok(());
            }
        }
        cx.drop_record("no_branch")
    }
}

pub(super) fn branch(conditions: Vec<Option<Func<bool>>>) -> Step {
    let arms = conditions.iter().map(|condition| condition.as_ref().map_or("otherwise".into(), Func::to_string));
    let detail = arms.collect::<Vec<_>>().join("; ");
    let hints = Hints::passing(&Uses::all(conditions.iter().flatten().map(|condition| &condition.uses)));
    Step { one_to_one: true, hints, ..Step::new("branch", detail, Branch(conditions)) }
}

impl Builder {
    /// A record takes the first branch whose condition holds, or that has none.
    pub fn branch(&mut self, stream: Stream, conditions: Vec<Option<Func<bool>>>) -> Result<Vec<Stream>, Mistake> {
        let outputs = conditions.len();
        if !(1..=MAX_INPUTS).contains(&outputs) {
            return Err(Mistake::new(format_args!("a branch has from 1 to {MAX_INPUTS} arms")));
        }
        let first = self.then(stream, branch(conditions));
        Ok((0..outputs as u16).map(|output| Stream { output, ..first }).collect())
    }
}
