//! Tells the coordinators which functions a worker may call.
//!
//! Like its format level, that goes among the topologies that it holds, so that it is kept during an upgrade from 0.1.0.

use rillway_plan::Allowed;

use crate::cluster::HeldTopology;

const PYTHON_ENTRY: &str = "(python)";
const HTTP_ENTRY: &str = "(http)";

pub fn as_held(allowed: &Allowed) -> Vec<HeldTopology> {
    let entry = |name: &str, version| HeldTopology { application: name.into(), version };
    let prefixes = allowed.http.iter().map(|prefix| entry(HTTP_ENTRY, prefix.to_string()));
    prefixes.chain(allowed.python.then(|| entry(PYTHON_ENTRY, String::new()))).collect()
}

pub fn of_worker(holds: &[HeldTopology]) -> Allowed {
    let entries = |name| holds.iter().filter(move |held| held.application == name);
    let http = entries(HTTP_ENTRY).filter_map(|held| held.version.parse().ok()).collect();
    Allowed { python: entries(PYTHON_ENTRY).next().is_some(), http }
}
