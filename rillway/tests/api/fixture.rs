use std::rc::Rc;
use std::time::Duration;

use rillway::{
    Config, Context, Fallible, KStream, OnError, Processor, ProcessorNode, Record, StreamsBuilder, TestDriver,
};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn config() -> Config {
    Config::new("test", "1")
}

#[track_caller]
pub fn drive(builder: &StreamsBuilder, on_error: OnError) -> TestDriver {
    TestDriver::new(&builder.build(&config().on_error(on_error)).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_says(error: impl ToString, parts: &[&str]) {
    let text = error.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text:?}"));
}

pub type Item = Record<char, i64>;
pub type Cx<'a, 'b> = &'a mut Context<'b, Script>;

/// A processor made of two closures.
pub struct Script {
    init: Box<dyn Fn(Cx) -> Fallible>,
    process: Rc<dyn Fn(Item, Cx) -> Fallible>,
}

impl Processor for Script {
    type Input = Item;
    type Output = Item;

    fn init(&mut self, cx: Cx) -> Fallible {
        (self.init)(cx)
    }

    fn process(&mut self, record: Item, cx: Cx) -> Fallible {
        (self.process)(record, cx)
    }
}

pub fn script(
    stream: &KStream<char, i64>,
    node: impl Into<ProcessorNode>,
    init: impl Fn(Cx) -> Fallible + Clone + Send + Sync + 'static,
    process: impl Fn(Item, Cx) -> Fallible + Clone + Send + Sync + 'static,
) -> KStream<char, i64> {
    stream.process(node, move || Script { init: Box::new(init.clone()), process: Rc::new(process.clone()) })
}

pub fn no_init(_: Cx) -> Fallible {
    Ok(())
}

pub fn pass(record: Item, cx: Cx) -> Fallible {
    Ok(cx.forward(record)?)
}
