use std::sync::Arc;

use rillway_engine::processor::ProcessorSupplier;
use rillway_plan::Mistake;

use super::adapter::{Adapter, Read};
use super::context::Write;
use super::store::Handle;
use super::{Processor, ProcessorStore};
use crate::dsl::data::{Data, Key};
use crate::dsl::record::{FixedKeyRecord, Record};
use crate::dsl::stream::KStream;

/// A processor's name, and the stores that it uses. A name will do in its place.
///
/// A processor with stores gets all the records of a key: its input is repartitioned, through a
/// topic with its name, if the key has changed.
///
/// Processors may share a store. Their inputs are then partitioned alike, and their task takes one
/// record at a time, through the processors in the order in which they were added.
#[derive(Clone)]
#[must_use]
pub struct ProcessorNode {
    name: String,
    stores: Vec<Handle>,
}

impl ProcessorNode {
    /// A name has ASCII letters, digits, `-` and `_`.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), stores: Vec::new() }
    }

    /// Connects a store. A processor that uses one that is not connected stops its task.
    pub fn store(mut self, store: &impl ProcessorStore) -> Self {
        self.stores.push(store.handle().clone());
        self
    }
}

impl<S: Into<String>> From<S> for ProcessorNode {
    fn from(name: S) -> Self {
        Self::named(name)
    }
}

/// The Processor API. `make` is called for each task.
impl<K: Key, V: Data> KStream<K, V> {
    /// Runs a [`Processor`], which has an example. It may change keys, so a later step with state
    /// repartitions its output.
    #[track_caller]
    pub fn process<K2: Data, V2: Data, P: Processor<Input = Record<K, V>, Output = Record<K2, V2>>>(
        &self,
        node: impl Into<ProcessorNode>,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> KStream<K2, V2> {
        let [output] = self.processed(node.into(), &[], true, adapted(make, Record::read, Record::write));
        output
    }

    /// Runs a [`Processor`] that cannot change keys, so that no repartition follows.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// /// Notes where each record was read.
    /// struct Provenance;
    ///
    /// impl Processor for Provenance {
    ///     type Input = FixedKeyRecord<char, i64>;
    ///     type Output = FixedKeyRecord<char, String>;
    ///
    ///     fn process(&mut self, record: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         let origin = cx.origin().ok_or("it has no origin")?;
    ///         let noted = record.map_value(|n| format!("{n} from {}@{}", origin.topic, origin.offset));
    ///         Ok(cx.forward(noted)?)
    ///     }
    /// }
    ///
    /// builder.stream("in").process_values("provenance", || Provenance).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', "7 from in@0".to_string())]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn process_values<V2: Data, P: Processor<Input = FixedKeyRecord<K, V>, Output = FixedKeyRecord<K, V2>>>(
        &self,
        node: impl Into<ProcessorNode>,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> KStream<K, V2> {
        let [output] =
            self.processed(node.into(), &[], false, adapted(make, FixedKeyRecord::read, FixedKeyRecord::write));
        output
    }

    /// As [`process`](Self::process), with a stream for each of the named children.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// struct Sort;
    ///
    /// impl Processor for Sort {
    ///     type Input = Record<char, i64>;
    ///     type Output = Record<char, i64>;
    ///
    ///     fn process(&mut self, record: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         Ok(cx.forward_to(if record.value % 2 == 0 { "even" } else { "odd" }, record)?)
    ///     }
    /// }
    ///
    /// let [even, odd] = builder.stream("in").process_into("sort", ["even", "odd"], || Sort);
    /// even.to("evens");
    /// odd.to("odds");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'b', 8, 0)?;
    /// assert_eq!((driver.read("odds")?, driver.read("evens")?), (vec![('a', 7)], vec![('b', 8)]));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn process_into<
        K2: Data,
        V2: Data,
        P: Processor<Input = Record<K, V>, Output = Record<K2, V2>>,
        const N: usize,
    >(
        &self,
        node: impl Into<ProcessorNode>,
        children: [&str; N],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> [KStream<K2, V2>; N] {
        self.processed(node.into(), &children, true, adapted(make, Record::read, Record::write))
    }

    /// As [`process_values`](Self::process_values), with a stream for each of the named children.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// struct Audit;
    ///
    /// impl Processor for Audit {
    ///     type Input = FixedKeyRecord<char, i64>;
    ///     type Output = FixedKeyRecord<char, i64>;
    ///
    ///     fn process(&mut self, record: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         Ok(if record.value > 100 { cx.forward(record) } else { cx.forward_to("all", record) }?)
    ///     }
    /// }
    ///
    /// let [all, large] = builder.stream("in").process_values_into("audit", ["all", "large"], || Audit);
    /// all.to("all");
    /// large.to("large");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'b', 700, 0)?;
    /// assert_eq!((driver.read("all")?, driver.read("large")?), (vec![('a', 7), ('b', 700)], vec![('b', 700)]));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn process_values_into<V2: Data, P, const N: usize>(
        &self,
        node: impl Into<ProcessorNode>,
        children: [&str; N],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> [KStream<K, V2>; N]
    where
        P: Processor<Input = FixedKeyRecord<K, V>, Output = FixedKeyRecord<K, V2>>,
    {
        self.processed(node.into(), &children, false, adapted(make, FixedKeyRecord::read, FixedKeyRecord::write))
    }

    #[track_caller]
    fn processed<K2, V2, const N: usize>(
        &self,
        ProcessorNode { name, stores }: ProcessorNode,
        children: &[&str],
        changes_key: bool,
        make: ProcessorSupplier,
    ) -> [KStream<K2, V2>; N] {
        let own_builder = self.part.builder_id();
        let outputs = self.part.clone().labelled(&name).reading(|builder, stream| {
            let id = |store: &Handle| {
                let foreign =
                    || Mistake::new(format_args!("the store `{}` belongs to another `StreamsBuilder`", store.name));
                store.id.filter(|_| store.builder == own_builder).ok_or_else(foreign)
            };
            let stores = stores.iter().map(id).collect::<Result<_, _>>()?;
            let children = children.iter().map(ToString::to_string).collect();
            let make = builder.closure(make);
            builder.process(stream, (name, children), stores, changes_key, make)
        });
        std::array::from_fn(|index| KStream::of(outputs.then(|_, outputs| Ok(outputs[index]))))
    }
}

fn adapted<P: Processor>(
    make: impl Fn() -> P + Send + Sync + 'static,
    read: Read<P>,
    write: Write<P>,
) -> ProcessorSupplier {
    Arc::new(move || Box::new(Adapter { processor: make(), read, write, punctuators: Default::default() }))
}
