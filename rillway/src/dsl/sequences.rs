//! `deduplicate`, `sort` and `over`: the steps that look at a key's records one after another.

use std::time::Duration;

use rillway_plan::{Grace, Mistake};
use rillway_topology::builder;

use super::closure::{formula, of_pair};
use super::data::{self, Data, Key};
use super::draft::millis;
use super::fields;
use super::grouped::GroupedStream;
use super::store::Store;
use super::stream::KStream;
use super::windows::lower_grace;

/// A distance in event time, with a grace for records that are out of order. A [`Duration`] will do in its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Within {
    distance: Duration,
    grace: Option<Duration>,
}

impl Within {
    /// With the step's default grace, past which a record is an error, or goes to the late topic.
    pub fn new(distance: Duration) -> Self {
        Self { distance, grace: None }
    }

    /// Records that are further out of order are dropped, and counted.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    pub(super) fn lower(self) -> Result<(i64, Grace), Mistake> {
        Ok((millis("the distance", self.distance)?, lower_grace(self.grace)?))
    }
}

impl From<Duration> for Within {
    fn from(distance: Duration) -> Self {
        Self::new(distance)
    }
}

/// Which of a group's records the aggregates of [`GroupedStream::over`] see, up to the one in hand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame {
    /// All of them.
    AllSoFar,
    /// The last so many.
    Rows(u32),
    /// Those from this long before, inclusive. The default grace is a day.
    Range(Within),
}

impl<K: Key, V: Data> KStream<K, V> {
    /// Passes a record unless one with its key has passed, at most `within` away. The default grace is a day.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").deduplicate("seen", Duration::from_millis(10)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [0, 10, 11] {
    ///     driver.pipe("in", 'a', time, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [('a', 0), ('a', 11)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn deduplicate(&self, store: impl Into<Store>, within: impl Into<Within>) -> Self {
        Self::of(self.part.then(|builder, stream| {
            store
                .into()
                .lower(builder, |builder, store| builder.deduplicate(stream, None, within.into().lower()?, store))
        }))
    }

    /// As [`deduplicate`](Self::deduplicate), by what `pick` gives. A record for which that is `None` always passes.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").deduplicate_by("seen", Duration::from_secs(1), |_, id| *id).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 7, 0)?;
    /// driver.pipe("in", 'b', 7, 1)?;
    /// assert_eq!(driver.read("out")?, [('a', 7)]);
    /// assert_eq!(driver.dropped("duplicate"), 1);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn deduplicate_by<B: Data>(
        &self,
        store: impl Into<Store>,
        within: impl Into<Within>,
        pick: impl Fn(&K, &V) -> B + Send + Sync + 'static,
    ) -> Self {
        let pick = of_pair(move |key, value| data::write(&pick(&key, &value)));
        Self::of(self.part.reading(|builder, stream| {
            let by = Some(formula(builder, pick));
            store.into().lower(builder, |builder, store| builder.deduplicate(stream, by, within.into().lower()?, store))
        }))
    }

    /// Holds each key's records for `grace`, and sends them in timestamp order. Later ones are dropped, and counted.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// builder.stream::<char, i64>("in").sort("held", Duration::from_millis(5)).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [3, 1, 8] {
    ///     driver.pipe("in", 'a', time, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [('a', 1), ('a', 3)]);
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn sort(&self, store: impl Into<Store>, grace: Duration) -> Self {
        Self::of(self.part.then(|builder, stream| {
            store.into().lower(builder, |builder, store| builder.sort(stream, millis("`grace`", grace)?, store))
        }))
    }
}

impl<K: Key, V: Data> GroupedStream<K, V> {
    /// Gives an `R` for each record. Its fields are expressions that see `value`, `lag(x)`, and aggregates over the
    /// records in `frame`.
    ///
    /// ```
    /// # use rillway::*;
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// struct Recent { before: Option<i64>, sum: i64 }
    ///
    /// # let builder = StreamsBuilder::new();
    /// let fields = [("before", "lag(value)"), ("sum", "sum(value)")];
    /// builder.stream::<char, i64>("in").group_by_key().over::<Recent>("recent", Frame::Rows(2), &fields).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for n in [1, 2, 4] {
    ///     driver.pipe("in", 'a', n, 0)?;
    /// }
    /// assert_eq!(driver.read("out")?.pop(), Some(('a', Recent { before: Some(2), sum: 6 })));
    /// # Fallible::Ok(())
    /// ```
    #[track_caller]
    pub fn over<R: Data>(&self, store: impl Into<Store>, frame: Frame, fields: &[(&str, &str)]) -> KStream<K, R> {
        KStream::of(self.groups.then(|builder, groups| {
            let frame = match frame {
                Frame::AllSoFar => builder::Frame::AllSoFar,
                Frame::Rows(rows) => builder::Frame::LastRows(rows),
                Frame::Range(within) => within.lower().map(|(reach, grace)| builder::Frame::Range(reach, grace))?,
            };
            let fields = fields::compile(builder, &groups[0], fields, frame.input())?;
            store.into().lower(builder, |builder, store| builder.over(&groups[0], frame, (fields, None), store))
        }))
    }
}
