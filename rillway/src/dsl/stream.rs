use std::marker::PhantomData;

use rillway_expr::Variable;
use rillway_plan::{Formula, Mistake, Op, Pair};
use rillway_record::DataError;
use rillway_topology::builder::{Builder, Stream};

use super::branches::Branches;
use super::closure::{formula, of_pair, users, write_pair};
use super::data::{self, Data, Key, Types};
use super::draft::Part;
use super::error::Fallible;
use super::grouped::GroupedStream;
use super::repartition::Repartition;
use super::sink::Sink;
use super::store::Store;
use super::table::KTable;

/// One more than an operator lets a record become, so that an endless iterator is an error.
const TOO_MANY: usize = 1_000_001;

/// A stream of events. It can be used any number of times, and each use sees every record.
///
/// A closure that panics fails its record, as an error from a `try_` method does.
#[must_use = "a stream does nothing until it reaches a sink, a store or a side effect"]
pub struct KStream<K, V> {
    pub(super) part: Part<Stream>,
    types: Types<K, V>,
}

impl<K, V> Clone for KStream<K, V> {
    fn clone(&self) -> Self {
        Self::of(self.part.clone())
    }
}

impl<K, V> KStream<K, V> {
    pub(super) fn of(part: Part<Stream>) -> Self {
        Self { part, types: PhantomData }
    }

    /// Adds an operator without state, whose closure reads each record as `K` and `V`.
    #[track_caller]
    fn apply<K2, V2>(&self, op: impl FnOnce(&mut Builder) -> Op) -> KStream<K2, V2> {
        KStream::of(self.part.reading(|builder, stream| {
            let op = op(builder);
            Ok(builder.then(stream, op))
        }))
    }
}

impl<K: Key, V: Data> KStream<K, V> {
    /// Keeps the records for which `keeps` holds.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").filter(|_, n| *n > 1).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// driver.pipe("in", 'b', 2, 0)?;
    /// assert_eq!(driver.read("out")?, [('b', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(&self, keeps: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let keeps = of_pair(move |key, value| Ok(keeps(&key, &value)));
        self.apply(|builder| Op::Filter(formula(builder, keeps)))
    }

    /// Keeps exactly the records that [`filter`](Self::filter) drops.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").filter_not(|_, n| *n > 1).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// driver.pipe("in", 'b', 2, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn filter_not(&self, drops: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.filter(move |key, value| !drops(key, value))
    }

    /// Gives each record another value. Its key stays, so no repartition follows.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").map_values(|_, n| n * 10).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 10)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn map_values<V2: Data>(&self, map: impl Fn(&K, V) -> V2 + Send + Sync + 'static) -> KStream<K, V2> {
        self.try_map_values(move |key, value| Ok(map(key, value)))
    }

    /// [`map_values`](Self::map_values) with a closure that may fail.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, String>("in").try_map_values(|_, text| Ok(text.parse::<i64>()?)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', "12", 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 12)]);
    /// assert!(driver.pipe("in", 'a', "twelve", 0).unwrap_err().to_string().contains("invalid digit"));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_values<V2: Data>(
        &self,
        map: impl Fn(&K, V) -> Fallible<V2> + Send + Sync + 'static,
    ) -> KStream<K, V2> {
        let map = of_pair(move |key, value| data::write(&users(map(&key, value))?));
        self.apply(|builder| Op::MapValues(formula(builder, map)))
    }

    /// Gives each record another key. A later step with state repartitions the stream.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").select_key(|_, n| n % 10).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 42, 0)?;
    /// assert_eq!(driver.read("out")?, [(2, 42)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn select_key<K2: Data>(&self, pick: impl Fn(&K, &V) -> K2 + Send + Sync + 'static) -> KStream<K2, V> {
        let pick = of_pair(move |key, value| data::write(&pick(&key, &value)));
        self.apply(|builder| Op::SelectKey(formula(builder, pick)))
    }

    /// Gives each record another key and value. A later step with state repartitions the stream.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").map(|letter, n| (n, letter)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(driver.read("out")?, [(1, 'a')]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn map<K2: Data, V2: Data>(&self, map: impl Fn(K, V) -> (K2, V2) + Send + Sync + 'static) -> KStream<K2, V2> {
        self.try_map(move |key, value| Ok(map(key, value)))
    }

    /// [`map`](Self::map) with a closure that may fail.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").try_map(|letter, n| Ok((u8::try_from(n)?, letter))).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(driver.read("out")?, [(1, 'a')]);
    /// assert!(driver.pipe("in", 'a', 256, 0).is_err());
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map<K2: Data, V2: Data>(
        &self,
        map: impl Fn(K, V) -> Fallible<(K2, V2)> + Send + Sync + 'static,
    ) -> KStream<K2, V2> {
        let map = of_pair(move |key, value| write_pair(users(map(key, value))?));
        self.apply(|builder| Op::Map { pair: Some(Pair::Closure(builder.closure(map))), headers: Vec::new() })
    }

    /// Turns each record into any number of values, up to a million, under its key.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").flat_map_values(|_, n| 1..=n).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 2, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1), ('a', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<V2: Data, I: IntoIterator<Item = V2>>(
        &self,
        map: impl Fn(&K, V) -> I + Send + Sync + 'static,
    ) -> KStream<K, V2> {
        let map = of_pair(move |key, value| bounded(map(&key, value), |value| data::write(&value)));
        self.apply(|builder| Op::FlatMapValues(formula(builder, map)))
    }

    /// Turns each record into any number of keys and values, up to a million.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").flat_map(|letter, n| [(letter, n), ('*', -n)]).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 2, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 2), ('*', -2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<K2: Data, V2: Data, I: IntoIterator<Item = (K2, V2)>>(
        &self,
        map: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> KStream<K2, V2> {
        let map = of_pair(move |key, value| bounded(map(key, value), write_pair));
        self.apply(|builder| Op::FlatMap { each: None, pair: Pair::Closure(builder.closure(map)) })
    }

    /// Shows each record to `action`, and passes it on. After a failure, `action` may see a record
    /// again, whatever the [`Guarantee`](crate::Guarantee).
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let (seen, shown) = std::sync::mpsc::channel();
    /// builder.stream::<char, i64>("in").peek(move |_, n| seen.send(*n).unwrap()).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!((shown.try_recv()?, driver.read("out")?), (1, vec![('a', 1)]));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn peek(&self, action: impl Fn(&K, &V) + Send + Sync + 'static) -> Self {
        self.try_peek(move |key, value| {
            action(&key, &value);
            Ok(())
        })
    }

    /// Hands each record to `action`, which may see it again after a failure.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let (seen, shown) = std::sync::mpsc::channel();
    /// builder.stream::<char, i64>("in").foreach(move |letter, n| seen.send((letter, n)).unwrap());
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(shown.try_recv()?, ('a', 1));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn foreach(&self, action: impl Fn(K, V) + Send + Sync + 'static) {
        self.try_foreach(move |key, value| {
            action(key, value);
            Ok(())
        });
    }

    /// [`foreach`](Self::foreach) with a closure that may fail.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").try_foreach(|_, n| if n < 0 { Err("negative".into()) } else { Ok(()) });
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// assert!(driver.pipe("in", 'a', -1, 0).unwrap_err().to_string().ends_with("negative"));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn try_foreach(&self, action: impl Fn(K, V) -> Fallible + Send + Sync + 'static) {
        drop(self.try_peek(action));
    }

    #[track_caller]
    fn try_peek(&self, action: impl Fn(K, V) -> Fallible + Send + Sync + 'static) -> Self {
        let action = of_pair(move |key, value| users(action(key, value)));
        self.apply(|builder| Op::Peek(builder.closure(action)))
    }

    /// Writes each record to the worker's log under `label`, and passes it on.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").print("arrivals").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn print(&self, label: &str) -> Self {
        let log = Op::Log { shown: Formula::variable(Variable::Value), pipeline: label.into() };
        Self::of(self.part.then(|builder, stream| Ok(builder.then(stream, log))))
    }

    /// Divides the stream: each record takes the first branch whose condition holds.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let [negative, small, rest] =
    ///     builder.stream::<char, i64>("in").branch().when(|_, n| *n < 0).when(|_, n| *n < 10).otherwise();
    /// negative.to("negative");
    /// small.merge(&rest).to("others");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', -1, 0)?;
    /// driver.pipe("in", 'b', 50, 0)?;
    /// assert_eq!((driver.read("negative")?, driver.read("others")?), (vec![('a', -1)], vec![('b', 50)]));
    /// # Fallible::Ok(())
    /// ```
    pub fn branch(&self) -> Branches<K, V> {
        Branches::of(self.clone())
    }

    /// The records of both streams.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("north").merge(&builder.stream("south")).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("north", 'a', 1, 0)?;
    /// driver.pipe("south", 'b', 2, 0)?;
    /// assert_eq!(driver.read("out")?, [('a', 1), ('b', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn merge(&self, other: &Self) -> Self {
        Self::of(self.part.and(&other.part).then(|builder, (own, other)| builder.merge(&[own, other])))
    }

    /// Sends the records through an internal topic, by key. Give its name, or a named [`Repartition`]
    /// for another partition count than the stream's.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").select_key(|_, n| n % 2).repartition("by-parity").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 3, 0)?;
    /// assert_eq!(driver.read("out")?, [(1, 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn repartition(&self, topic: impl Into<Repartition>) -> Self {
        Self::of(self.part.then(|builder, stream| builder.repartition(stream, topic.into().0)))
    }

    /// Writes the records to one of your topics, and goes on with what is read back from it.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").through("audit").map_values(|_, n| n + 1).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// assert_eq!((driver.read("audit")?, driver.read("out")?), (vec![('a', 1)], vec![('a', 2)]));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn through(&self, sink: impl Into<Sink<K, V>>) -> Self {
        Self::of(self.part.then(|builder, stream| match sink.into().lower(builder)? {
            sink if sink.partitioner.is_none() => builder.through(stream, sink),
            _ => {
                Err(Mistake::new("`through` takes no partitioner, as the steps after it expect each key in its place"))
            }
        }))
    }

    /// Writes the records to a topic.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// let record = Record::new('a', 1, 500).with_header("trace", "x");
    /// driver.pipe_record("in", record.clone())?;
    /// assert_eq!(driver.read_records("out")?, [record]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn to(&self, sink: impl Into<Sink<K, V>>) {
        self.part.then(|builder, stream| sink.into().lower(builder).and_then(|sink| builder.sink(stream, sink)));
    }

    /// The table of each key's last value. A null value deletes its row.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").to_table("latest").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 1, 0)?;
    /// driver.pipe("in", 'a', 2, 0)?;
    /// assert_eq!(driver.store("latest")?, [('a', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn to_table(&self, store: impl Into<Store>) -> KTable<K, V> {
        KTable::of(
            self.part
                .then(|builder, stream| store.into().lower(builder, |builder, store| builder.to_table(stream, store))),
        )
    }

    /// Groups the records by a new key, for an aggregation, which repartitions them.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").group_by(|_, n| n % 2 == 0).count("by-parity").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 2, 0)?;
    /// driver.pipe("in", 'b', 4, 0)?;
    /// assert_eq!(driver.read("out")?, [(true, 1), (true, 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by<K2: Data>(&self, pick: impl Fn(&K, &V) -> K2 + Send + Sync + 'static) -> GroupedStream<K2, V> {
        let pick = of_pair(move |key, value| data::write(&pick(&key, &value)));
        GroupedStream::of(self.part.reading(|builder, stream| {
            let by = formula(builder, pick);
            Ok(builder.group(stream, Some(by)))
        }))
    }

    /// Groups the records by the key that they have. See [`GroupedStream::count`] for an example.
    #[track_caller]
    pub fn group_by_key(&self) -> GroupedStream<K, V> {
        GroupedStream::of(self.part.then(|builder, stream| Ok(builder.group(stream, None))))
    }
}

impl<K: Key, V: Data> KStream<K, Option<V>> {
    /// Drops the records whose value is `None`, such as a table's tombstones.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, Option<i64>>("in").flatten().map_values(|_, n| n + 1).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', None::<i64>, 0)?;
    /// driver.pipe("in", 'b', Some(1), 0)?;
    /// assert_eq!(driver.read("out")?, [('b', 2)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn flatten(&self) -> KStream<K, V> {
        let is_present = Formula::sql("value IS NOT NULL", &[Variable::Value]);
        KStream::of(self.part.then(|builder, stream| Ok(builder.then(stream, Op::Filter(is_present)))))
    }
}

fn bounded<T, U>(
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T) -> Result<U, DataError>,
) -> Result<Vec<U>, DataError> {
    items.into_iter().take(TOO_MANY).map(write).collect()
}
