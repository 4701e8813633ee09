//! The admin route that shows what a version was made from, and how that differs from the version before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use actix_web::web::{self, Data, Json, Path};
use rillway_proto::admin::{ErrorKind, VersionDefinition};
use rillway_proto::cluster::Definition;
use similar::TextDiff;

use super::applications::find;
use super::{Answer, refuse};
use crate::node::Node;

/// After this long the difference is still right, but may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn of_version(node: Data<Node>, path: Path<(String, String)>) -> Answer<VersionDefinition> {
    let (name, number) = path.into_inner();
    let (version, before) = {
        let cluster = node.raft.cluster();
        let versions = &find(&cluster, &name)?.versions;
        let Some(index) = versions.iter().position(|version| version.number.to_string() == number) else {
            let kept = Vec::from_iter(versions.iter().map(|version| version.number.to_string())).join(", ");
            return Err(refuse(ErrorKind::NotFound, format_args!("`{name}` has the versions {kept}, not {number:?}")));
        };
        (versions[index].clone(), index.checked_sub(1).map(|index| versions[index].clone()))
    };
    let describe = move || VersionDefinition {
        version: version.number,
        previous: before.as_ref().map(|before| before.number),
        difference: before.map(|before| difference(&before.definition, &version.definition)),
        definition: version.definition,
    };
    web::block(describe).await.map(Json).map_err(|error| refuse(ErrorKind::Internal, error))
}

/// A definition's texts, by what the difference calls them.
fn texts(definition: &Definition) -> BTreeMap<&str, &str> {
    match definition {
        Definition::Yaml { text, files } => files
            .iter()
            .map(|(path, text)| (path.as_str(), text.as_str()))
            .chain([("(topology)", text.as_str())])
            .collect(),
        Definition::Rust { version } => [("(declared version)", version.as_str())].into(),
    }
}

fn difference(before: &Definition, after: &Definition) -> String {
    let (before, after, deadline) = (texts(before), texts(after), Instant::now() + DIFF_TIMEOUT);
    let of_one = |name: &&str| {
        let [old, new] = [&before, &after].map(|texts| texts.get(name).copied().unwrap_or_default());
        let lines = TextDiff::configure().deadline(deadline).diff_lines(old, new);
        lines.unified_diff().missing_newline_hint(false).header(name, name).to_string()
    };
    BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().map(of_one).collect()
}
