use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use rillway_record::{DataError, Value, WindowKind};
use rillway_topology::builder::StoreKind;

use super::store::{Handle, store_type};
use super::{Context, Processor};
use crate::dsl::builder::StreamsBuilder;
use crate::dsl::data::{self, Data, Window, Windowed};
use crate::dsl::draft::millis;
use crate::dsl::error::{Error, Fallible};
use crate::dsl::store::Store;

store_type! {
    /// A [processor's store](crate::ProcessorStore) with a value for each key and window start. A
    /// window expires once one that starts a whole retention later has been written.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// /// Drops a record if its key was seen in the 10 ms before it.
    /// struct Dedupe(WindowStore<char, bool>);
    ///
    /// impl Processor for Dedupe {
    ///     type Input = FixedKeyRecord<char, i64>;
    ///     type Output = FixedKeyRecord<char, i64>;
    ///
    ///     fn process(&mut self, record: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         let is_new = self.0.fetch(cx, record.key(), record.timestamp - 10..=record.timestamp)?.is_empty();
    ///         self.0.put(cx, record.key(), record.timestamp, &true)?;
    ///         Ok(if is_new { cx.forward(record)? })
    ///     }
    /// }
    ///
    /// let store = Store::named("seen").retention(Duration::from_secs(1));
    /// let seen = builder.window_store(store, Duration::from_millis(1));
    /// let node = ProcessorNode::named("dedupe").store(&seen);
    /// builder.stream("in").process_values(node, move || Dedupe(seen.clone())).to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [0, 10, 21] {
    ///     driver.pipe("in", 'a', time, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [('a', 0), ('a', 21)]);
    /// # Fallible::Ok(())
    /// ```
    WindowStore { size: i64 }
}

store_type! {
    /// A [processor's store](crate::ProcessorStore) with a value for each key and session. A session
    /// expires once one that ends a whole retention later has been written.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// /// Counts the records of sessions with gaps of 5 ms.
    /// struct Visits(SessionStore<char, i64>);
    ///
    /// impl Processor for Visits {
    ///     type Input = Record<char, i64>;
    ///     type Output = Record<char, i64>;
    ///
    ///     fn process(&mut self, Record { key, timestamp, .. }: Self::Input, cx: &mut Context<Self>) -> Fallible {
    ///         let (mut merged, mut count) = (Window { start: timestamp, end: timestamp }, 1);
    ///         for (session, earlier) in self.0.find(cx, &key, timestamp - 5..=timestamp + 5)? {
    ///             self.0.delete(cx, &key, session)?;
    ///             merged = Window { start: merged.start.min(session.start), end: merged.end.max(session.end) };
    ///             count += earlier;
    ///         }
    ///         self.0.put(cx, &key, merged, &count)?;
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let visits = builder.session_store(Store::named("visits").retention(Duration::from_secs(1)));
    /// let node = ProcessorNode::named("visiting").store(&visits);
    /// let _ = builder.stream("in").process(node, move || Visits(visits.clone()));
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [0, 10, 5] {
    ///     driver.pipe("in", 'a', 0, time)?;
    /// }
    /// assert_eq!(driver.store("visits")?, [(Windowed::new('a', 0, 10), 3)]);
    /// # Fallible::Ok(())
    /// ```
    SessionStore {}
}

impl StreamsBuilder {
    /// Adds a [`WindowStore`] for windows of this size. It needs a [`retention`](Store::retention).
    #[track_caller]
    pub fn window_store<K: Data, V: Data>(&self, store: Store, size: Duration) -> WindowStore<K, V> {
        let size = millis("a window's size", size);
        let kind = size.clone().map(|size| StoreKind::Windows(WindowKind::Time { size }));
        WindowStore { handle: Handle::add(self, store, kind), size: size.unwrap_or_default(), types: PhantomData }
    }

    /// Adds a [`SessionStore`], which needs a [`retention`](Store::retention).
    #[track_caller]
    pub fn session_store<K: Data, V: Data>(&self, store: Store) -> SessionStore<K, V> {
        SessionStore {
            handle: Handle::add(self, store, Ok(StoreKind::Windows(WindowKind::Session))),
            types: PhantomData,
        }
    }
}

/// A key's windows that start, or sessions that end, at these times.
fn windows<P: Processor, K: Data, V: Data>(
    store: &Handle,
    cx: &mut Context<'_, P>,
    key: &K,
    times: RangeInclusive<i64>,
    keeps: impl Fn(Window) -> bool,
) -> Result<Vec<(Window, V)>, Error> {
    store.with(cx, |rows| {
        let found = rows.windows(&data::write(key)?, times)?.into_iter().filter(|(window, _)| keeps(*window));
        found.map(|(window, value)| Ok((window, data::read("a value", &value)?))).collect()
    })
}

impl<K: Data, V: Data> WindowStore<K, V> {
    fn place(&self, key: &K, start: i64) -> Result<Value, DataError> {
        let window = Window { start, end: start.saturating_add(self.size) };
        Ok(Value::windowed(data::write(key)?, window, WindowKind::Time { size: self.size }))
    }

    /// The value of the key's window with this start.
    pub fn get<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, start: i64) -> Result<Option<V>, Error> {
        Ok(self.handle.get(cx, self.place(key, start), None)?.map(|(value, _)| value))
    }

    /// Sets a window's value. Gives `false`, and counts a `late` drop, if the window has expired.
    pub fn put<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, start: i64, value: &V) -> Result<bool, Error> {
        self.handle.put(cx, self.place(key, start), Some(value), None)
    }

    /// Removes a window's value, if it has one.
    pub fn delete<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, start: i64) -> Result<(), Error> {
        self.handle.with(cx, |rows| rows.put(&self.place(key, start)?, Value::Null, None)).map(drop)
    }

    /// The key's windows with these starts, earliest first.
    pub fn fetch<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        key: &K,
        starts: RangeInclusive<i64>,
    ) -> Result<Vec<(Window, V)>, Error> {
        windows(&self.handle, cx, key, starts, |_| true)
    }

    /// Visits every window, by key and then start, as [`KeyValueStore::for_each`](crate::KeyValueStore::for_each) does.
    pub fn for_each<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        visit: impl FnMut(&mut Context<'_, P>, Windowed<K>, V) -> Fallible,
    ) -> Fallible {
        self.handle.for_each(cx, visit)
    }
}

impl<K: Data, V: Data> SessionStore<K, V> {
    fn place(key: &K, session: Window) -> Result<Value, DataError> {
        Ok(Value::windowed(data::write(key)?, session, WindowKind::Session))
    }

    /// The value of the key's session with exactly these bounds.
    pub fn get<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, session: Window) -> Result<Option<V>, Error> {
        Ok(self.handle.get(cx, Self::place(key, session), None)?.map(|(value, _)| value))
    }

    /// Sets a session's value. Gives `false`, and counts a `late` drop, if the session has expired.
    pub fn put<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        key: &K,
        session: Window,
        value: &V,
    ) -> Result<bool, Error> {
        self.handle.put(cx, Self::place(key, session), Some(value), None)
    }

    /// Removes a session, if it is there.
    pub fn delete<P: Processor>(&self, cx: &mut Context<'_, P>, key: &K, session: Window) -> Result<(), Error> {
        self.handle.with(cx, |rows| rows.put(&Self::place(key, session)?, Value::Null, None)).map(drop)
    }

    /// The key's sessions that overlap these times, by their ends.
    pub fn find<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        key: &K,
        times: RangeInclusive<i64>,
    ) -> Result<Vec<(Window, V)>, Error> {
        windows(&self.handle, cx, key, *times.start()..=i64::MAX, |session| session.start <= *times.end())
    }

    /// Visits every session, by key and then end, as [`KeyValueStore::for_each`](crate::KeyValueStore::for_each) does.
    pub fn for_each<P: Processor>(
        &self,
        cx: &mut Context<'_, P>,
        visit: impl FnMut(&mut Context<'_, P>, Windowed<K>, V) -> Fallible,
    ) -> Fallible {
        self.handle.for_each(cx, visit)
    }
}
