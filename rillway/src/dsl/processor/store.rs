//! What all of processors' stores share.

use std::ops::Bound;
use std::sync::Arc;

use rillway_engine::processor::{Cursor, Rows};
use rillway_engine::runtime::Failure;
use rillway_plan::{Mistake, StoreId};
use rillway_record::{DataError, Value};
use rillway_topology::builder::StoreKind;

use super::{Context, Processor};
use crate::dsl::builder::StreamsBuilder;
use crate::dsl::data::{self, Data, Key};
use crate::dsl::error::{Error, Fallible};
use crate::dsl::store::Store;

/// A store that can be [connected](crate::ProcessorNode::store) to processors.
///
/// These values only name their stores, and are cheap to clone. Each task has rows of its own,
/// which a processor reaches through its [`Context`]. A key cannot be null, a value that is null
/// deletes its row, and a row may take up to 989,000 bytes.
pub trait ProcessorStore: Sealed {}

pub trait Sealed {
    fn handle(&self) -> &Handle;
}

#[derive(Debug, Clone)]
pub struct Handle {
    pub(super) name: Arc<str>,
    pub(super) builder: u64,
    /// Absent after a mistake.
    pub(super) id: Option<StoreId>,
}

/// Declares a typed handle.
macro_rules! store_type {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* }) => {
        $(#[$doc])*
        pub struct $name<K, V> {
            handle: Handle,
            $($field: $type,)*
            types: data::Types<K, V>,
        }

        impl<K, V> Clone for $name<K, V> {
            fn clone(&self) -> Self {
                Self { handle: self.handle.clone(), ..*self }
            }
        }

        impl<K, V> super::ProcessorStore for $name<K, V> {}

        impl<K, V> super::store::Sealed for $name<K, V> {
            fn handle(&self) -> &Handle {
                &self.handle
            }
        }
    };
}
pub(super) use store_type;

impl Handle {
    #[track_caller]
    pub(super) fn add(builder: &StreamsBuilder, store: Store, kind: Result<StoreKind, Mistake>) -> Self {
        let name = store.name().into();
        let added = builder
            .root
            .then(|builder, ()| store.lower(builder, |builder, store| builder.processor_store(store, kind?)));
        Self { name, builder: added.builder_id(), id: added.made() }
    }

    pub(super) fn with<P: Processor, T>(
        &self,
        cx: &mut Context<'_, P>,
        work: impl FnOnce(&mut Rows<'_>) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        cx.attempt(|task| {
            work(&mut task.store(&self.name)?).map_err(|failure| match failure {
                Failure::Data(cause) => cause.within(format_args!("the store `{}`", self.name)).into(),
                other => other,
            })
        })
    }

    /// Says whether the row was recent enough to be kept; one that is not counts as dropped.
    pub(super) fn put<P: Processor, V: Data>(
        &self,
        cx: &mut Context<'_, P>,
        key: Result<Value, DataError>,
        value: Option<&V>,
        at: Option<i64>,
    ) -> Result<bool, Error> {
        let kept = self.with(cx, |rows| rows.put(&key?, value.map_or(Ok(Value::Null), data::write)?, at))?;
        if !kept {
            cx.attempt(|task| task.count_drop("late"))?;
        }
        Ok(kept)
    }

    pub(super) fn get<P: Processor, V: Data>(
        &self,
        cx: &mut Context<'_, P>,
        key: Result<Value, DataError>,
        at: Option<i64>,
    ) -> Result<Option<(V, i64)>, Error> {
        self.with(cx, |rows| match rows.get(&key?, at)? {
            Some(row) => Ok(Some((data::read("a value", &row.value)?, row.timestamp))),
            None => Ok(None),
        })
    }

    pub(super) fn next<P: Processor, K: Key, V: Data>(
        &self,
        cx: &mut Context<'_, P>,
        cursor: &mut Cursor,
    ) -> Result<Option<(K, V)>, Error> {
        self.with(cx, |rows| match rows.next(cursor)? {
            Some((key, value)) => Ok(Some((data::read_key(&key)?, data::read("a value", &value)?))),
            None => Ok(None),
        })
    }

    pub(super) fn for_each<P: Processor, K: Key, V: Data>(
        &self,
        cx: &mut Context<'_, P>,
        mut visit: impl FnMut(&mut Context<'_, P>, K, V) -> Fallible,
    ) -> Fallible {
        let mut cursor = Cursor::over(Bound::Unbounded, Bound::Unbounded)?;
        while let Some((key, value)) = self.next(cx, &mut cursor)? {
            visit(cx, key, value)?;
        }
        Ok(())
    }
}
