//! Reads the files that a declared Protobuf schema imports.

use std::collections::btree_map::Entry;

use rillway_record::DataError;

use crate::sources::MAX_IMPORTS;
use crate::{Declaration, Language, protobuf};

impl Declaration {
    /// Fills [`Self::imports`]. `read` is given each import's name as it is written.
    pub fn read_imports(&mut self, read: impl Fn(&str) -> Result<String, String>) -> Result<(), DataError> {
        let mut open = Vec::from_iter(self.schema.clone().filter(|_| self.language == Language::Protobuf));
        while let Some(text) = open.pop() {
            for name in protobuf::imports(&text)? {
                if self.imports.len() == MAX_IMPORTS {
                    return Err(DataError::new(format_args!("a schema may import at most {MAX_IMPORTS} files")));
                } else if let Entry::Vacant(new) = self.imports.entry(name) {
                    let text = read(new.key()).or_else(|error| protobuf::built_in(new.key()).ok_or(error));
                    let text = text.map_err(DataError::new)?;
                    open.push(new.insert(text).clone());
                }
            }
        }
        Ok(())
    }
}
