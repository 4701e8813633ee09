//! Notices two mistakes that cause no error: a field that no record has, and a join in which nothing meets. It also
//! notes the topics that sinks compute.
//!
//! All tasks of a topology in one process share its watches. A watch that has seen its field, or a
//! match, costs one read of a flag from then on. No result depends on a watch.

mod field;
mod join;
mod observations;
mod topics;

use rillway_expr::FieldPath;

pub(crate) use self::field::FieldWatches;
pub(crate) use self::join::JoinWatch;
pub use self::observations::Observations;
pub(crate) use self::topics::TopicWatch;

/// All watches of one program, in the order of their creation.
#[derive(Default)]
pub(crate) struct Watches {
    /// The source or pipeline that is being linked. Without one, fields are not watched.
    pub place: Option<String>,
    fields: Vec<FieldWatches>,
    joins: Vec<JoinWatch>,
    /// One for all sinks that compute their topics.
    pub topics: TopicWatch,
}

impl Watches {
    /// Adds watches for the paths that one expression reads.
    pub fn fields(&mut self, paths: &[FieldPath]) -> FieldWatches {
        let Some(place) = &self.place else { return FieldWatches::default() };
        self.fields.push(FieldWatches::of(place, paths));
        self.fields[self.fields.len() - 1].clone()
    }

    pub fn join(&mut self) -> JoinWatch {
        self.joins.push(JoinWatch::new(self.place.clone().unwrap_or_default()));
        self.joins[self.joins.len() - 1].clone()
    }

    pub fn observations(&self) -> Observations {
        let fields = self.fields.iter().flat_map(FieldWatches::observations);
        Observations(
            fields.chain(self.joins.iter().map(JoinWatch::observation)).chain([self.topics.observation()]).collect(),
        )
    }
}
