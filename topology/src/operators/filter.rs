use crate::graph::{Builder, Func, Step, Stream};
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

impl Builder {
    pub fn filter(&mut self, stream: Stream, keeps: Func<bool>) -> Stream {
        self.then(stream, Step { one_to_one: true, ..Step::new("filter", keeps.clone(), Filter(keeps)) })
    }
}
