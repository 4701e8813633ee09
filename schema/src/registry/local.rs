use parking_lot::Mutex;
use rillway_record::DataError;

use super::{Identifier, Registry, SchemaId};
use crate::sources::Sources;

/// Each schema with its subject. An id is an index, from 1.
#[derive(Default)]
pub(super) struct Local(Mutex<Vec<(String, Sources)>>);

impl Registry for Local {
    fn by_id(&self, id: Identifier, _: Option<&str>) -> Result<Sources, DataError> {
        let index = if let Identifier::Id(id) = id { (id as usize).checked_sub(1) } else { None };
        let found = index.and_then(|index| Some(self.0.lock().get(index)?.1.clone()));
        found.ok_or_else(|| DataError::new(format_args!("there is no schema {id}")))
    }

    fn latest(&self, subject: &str) -> Result<(SchemaId, Sources), DataError> {
        let known = self.0.lock();
        let index = known.iter().rposition(|(known, _)| known == subject);
        index.map(|index| (index as SchemaId + 1, known[index].1.clone())).ok_or_else(|| {
            DataError::new(format_args!("no registry is asked offline, so the format of `{subject}` needs a `schema`"))
        })
    }

    fn versions(&self, _: &str) -> Result<Vec<Sources>, DataError> {
        Ok(Vec::new())
    }

    fn id_of(&self, subject: &str, sources: &Sources, _: bool) -> Result<SchemaId, DataError> {
        let (mut known, entry) = (self.0.lock(), (subject.to_owned(), sources.clone()));
        if !known.contains(&entry) {
            known.push(entry.clone());
        }
        Ok(known.iter().position(|known| *known == entry).expect("it is there now") as SchemaId + 1)
    }

    fn is_local(&self) -> bool {
        true
    }
}
