use rillway_record::{Format, Formats};

use crate::{Columns, Declaration};

/// Builds the formats that came from another process or a flag as mere declarations.
pub fn usable(formats: Formats, topic: &str) -> Formats {
    let build = |format: Format, is_key| match &format {
        Format::Schema(schema) => {
            let built = match Columns::from_text(schema.declaration()) {
                Some(columns) => Some(columns.build()),
                None => Declaration::from_text(schema.declaration()).map(Declaration::build),
            };
            built.and_then(Result::ok).unwrap_or(format).for_topic(topic, is_key)
        }
        _ => format,
    };
    Formats { key: build(formats.key, true), value: build(formats.value, false), window: formats.window }
}
