use crate::graph::{Builder, Func, Step, Stream};
use crate::runtime::{Change, Context, Failure, Operator};

#[derive(Clone)]
struct Peek(Func<()>);

impl Operator for Peek {
    fn process(&mut self, change: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.0.call(&cx.scope(&change.record))?;
        cx.emit(change);
        Ok(())
    }
}

impl Builder {
    /// With nothing after it, this is `foreach`.
    pub fn peek(&mut self, stream: Stream, action: Func<()>) -> Stream {
        self.then(stream, Step { one_to_one: true, ..Step::new("peek", action.clone(), Peek(action)) })
    }
}
