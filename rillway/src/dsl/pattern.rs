//! SQL's row pattern matching, with closures for conditions.

use std::marker::PhantomData;
use std::sync::Arc;

use rillway_engine::Func;
use rillway_expr::{RowPattern, Scope};
use rillway_plan::{Match, Mistake};
use rillway_record::{DataError, Value};

use super::closure::{formula, func};
use super::data::{self, Data, Key};
use super::grouped::GroupedStream;
use super::sequences::Within;
use super::store::Store;
use super::stream::KStream;

/// What [`GroupedStream::match_pattern`] looks for in values of type `V`.
#[must_use]
pub struct Pattern<V> {
    compiled: Result<RowPattern, Mistake>,
    within: Within,
    /// Each with whether it reads the values that have matched so far.
    conditions: Vec<(String, Func<bool>, bool)>,
    types: PhantomData<fn(V)>,
}

/// The values that have matched each name of a [`Pattern`].
pub struct Matched<V> {
    names: Arc<[String]>,
    lists: Vec<Vec<V>>,
}

impl<V: Data> Matched<V> {
    fn read(names: &Arc<[String]>, scope: &Scope<'_>) -> Result<Self, DataError> {
        fn items(list: &Value) -> &[Value] {
            if let Value::List(items) = list { items } else { &[] }
        }
        let lists = items(scope.acc).iter().map(|list| items(list).iter().map(data::read_value).collect());
        Ok(Self { names: names.clone(), lists: lists.collect::<Result<_, _>>()? })
    }

    /// The values of one name, in timestamp order. It panics, which fails the record, if the pattern has no such name.
    pub fn of(&self, name: &str) -> &[V] {
        let index = self.names.iter().position(|known| known.eq_ignore_ascii_case(name));
        &self.lists[index.unwrap_or_else(|| panic!("the pattern has no name `{name}`"))]
    }
}

impl<V: Data> Pattern<V> {
    /// Takes names with quantifiers, such as `small{3,} large`. A match's last record is less than `within` after its
    /// first. Records wait for the grace, which is 0 unless stated, so that they are matched in timestamp order.
    pub fn new(pattern: &str, within: impl Into<Within>) -> Self {
        let compiled = RowPattern::compile(pattern).map_err(Mistake::new);
        Self { compiled, within: within.into(), conditions: Vec::new(), types: PhantomData }
    }

    /// Gives a name its condition. A name without one matches any record.
    #[track_caller]
    pub fn define(mut self, name: &str, holds: impl Fn(&V) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push((name.into(), func(move |scope| Ok(holds(&data::read_value(scope.value)?))), false));
        self
    }

    /// As [`define`](Self::define), for a condition that also sees the values before the candidate.
    #[track_caller]
    pub fn define_after(mut self, name: &str, holds: impl Fn(&V, &Matched<V>) -> bool + Send + Sync + 'static) -> Self {
        let names = self.names();
        let holds = func(move |scope| Ok(holds(&data::read_value(scope.value)?, &Matched::read(&names, scope)?)));
        self.conditions.push((name.into(), holds, true));
        self
    }

    fn names(&self) -> Arc<[String]> {
        self.compiled.as_ref().map_or(&[][..], RowPattern::names).into()
    }
}

impl<K: Key, V: Data> GroupedStream<K, V> {
    /// Gives one record for each match among a key's records, and goes on after its last one.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let pattern = Pattern::new("small{2,} large", Duration::from_secs(60))
    ///     .define("small", |amount: &i64| *amount < 5)
    ///     .define_after("large", |amount, before| *amount > 10 * before.of("small").iter().sum::<i64>());
    /// let payments = builder.stream::<char, i64>("in").group_by_key();
    /// payments.match_pattern("tests", pattern, |_, found| found.of("small").to_vec()).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for amount in [1, 2, 1, 900] {
    ///     driver.pipe("in", 'a', amount, 0)?;
    /// }
    /// assert_eq!(driver.read("out")?, [('a', vec![1, 2, 1])]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn match_pattern<R: Data>(
        &self,
        store: impl Into<Store>,
        pattern: Pattern<V>,
        value: impl Fn(&K, Matched<V>) -> R + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let names = pattern.names();
        let value = func(move |scope| data::write(&value(&data::read_key(scope.key)?, Matched::read(&names, scope)?)));
        KStream::of(self.groups.then(|builder, groups| {
            let (compiled, (within, grace)) = (pattern.compiled?, pattern.within.lower()?);
            let mut conditions = vec![None; compiled.names().len()];
            for (name, holds, looks_back) in pattern.conditions {
                let index = compiled.names().iter().position(|known| known.eq_ignore_ascii_case(&name));
                let index = index.ok_or_else(|| Mistake::new(format_args!("the pattern has no name `{name}`")))?;
                if conditions[index].replace((formula(builder, holds), looks_back)).is_some() {
                    return Err(Mistake::new(format_args!("`{name}` is defined twice")));
                }
            }
            let looks_back =
                conditions.iter().map(|it| it.as_ref().is_some_and(|(_, looks_back)| *looks_back)).collect();
            let conditions = conditions.into_iter().map(|it| it.map(|(condition, _)| condition)).collect();
            let wanted =
                Match { pattern: compiled, conditions, looks_back, value: formula(builder, value), within, grace };
            store.into().lower(builder, |builder, store| builder.match_pattern(&groups[0], wanted, store))
        }))
    }
}
