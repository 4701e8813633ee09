use crate::graph::{Builder, Func, Hints, Step, Stream};
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
struct Filter(Func<bool>);

impl Operator for Filter {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if self.0.call(&cx.scope(&change.record))? {
            cx.emit(change);
        }
        Ok(())
    }
}

pub(crate) fn filter(keeps: Func<bool>) -> Step {
    let hints = Hints { condition: Some(keeps.clone()), ..Hints::passing(&keeps.uses) };
    Step { one_to_one: true, hints, ..Step::new("filter", keeps.clone(), Filter(keeps)) }
}

impl Builder {
    pub fn filter(&mut self, stream: Stream, keeps: Func<bool>) -> Stream {
        self.then(stream, filter(keeps))
    }
}
