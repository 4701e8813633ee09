//! How far a task's changelogs reached at a commit, as the last word of its offsets' metadata.
//!
//! A broker that has lost the lead without knowing it reports an old end. A restore that trusted
//! that alone would stop short, and go on from the later input offsets. And records beyond
//! these ends show that the offsets are not those of the last commit.

use rillway_log::MAX_METADATA_BYTES;
use rillway_proto::AppId;
use rillway_record::Offset;

/// Another version may have other stores, so the word names the one that wrote it.
fn word(app: AppId) -> String {
    format!(" ends-{:08x}=", app.0.as_fields().0)
}

/// Leaves the metadata as it is if there is no room, which takes hundreds of upstream tasks or stores.
pub(crate) fn append(metadata: &mut String, app: AppId, ends: &[Offset]) {
    let word = word(app) + &ends.iter().map(Offset::to_string).collect::<Vec<_>>().join(",");
    if !ends.is_empty() && metadata.len() + word.len() <= MAX_METADATA_BYTES {
        metadata.push_str(&word);
    }
}

/// In the order of the task's stores that have changelogs.
pub(crate) fn read(metadata: &str, app: AppId) -> impl Iterator<Item = Offset> {
    let list = metadata.rsplit_once(&word(app)).map_or("", |(_, list)| list);
    list.split(',').map_while(|end| end.parse().ok().map(Offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_read_back_and_never_overfill_the_metadata() {
        let (ends, mut short, mut long) = ([Offset(0), Offset(1234)], "rillway/1 a AQE".to_owned(), "x".repeat(4090));
        let [app, next] = [1, 2].map(|number| AppId(uuid::Uuid::from_u128(number << 96)));
        append(&mut short, app, &ends);
        append(&mut long, app, &ends);
        assert_eq!(read(&short, next).count(), 0);
        assert!(read(&short, app).eq(ends) && rillway_topology::input_ended(&short));
        assert_eq!((read(&long, app).count(), long.len()), (0, 4090));
    }
}
