use rillway_engine::Func;
use rillway_plan::Mistake;

use super::closure::{formula, of_pair};
use super::data::{Data, Key};
use super::stream::KStream;

/// The conditions of a [`KStream::branch`], in the order in which they are tried.
#[must_use = "end the branches with `otherwise` or `end`"]
pub struct Branches<K, V> {
    stream: KStream<K, V>,
    conditions: Vec<Option<Func<bool>>>,
}

impl<K: Key, V: Data> Branches<K, V> {
    pub(super) fn of(stream: KStream<K, V>) -> Self {
        Self { stream, conditions: Vec::new() }
    }

    /// Adds a branch.
    #[track_caller]
    pub fn when(mut self, takes: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Some(of_pair(move |key, value| Ok(takes(&key, &value)))));
        self
    }

    /// Gives a stream for each condition, and a last one for the records that meet none.
    #[track_caller]
    pub fn otherwise<const N: usize>(mut self) -> [KStream<K, V>; N] {
        self.conditions.push(None);
        self.end()
    }

    /// Gives a stream for each condition. The records that meet none are dropped.
    #[track_caller]
    pub fn end<const N: usize>(self) -> [KStream<K, V>; N] {
        let arms = self.stream.part.then(|builder, stream| match self.conditions.len() {
            count if count == N => {
                let arms = self.conditions.into_iter().map(|arm| arm.map(|holds| formula(builder, holds))).collect();
                builder.branch(stream, arms)
            }
            count => Err(Mistake::new(format_args!("there are {count} branches, and the pattern takes {N}"))),
        });
        std::array::from_fn(|index| KStream::of(arms.then(|_, arms| Ok(arms[index]))))
    }
}
