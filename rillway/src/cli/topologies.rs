//! Finds the topology that a command's FILE names.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use rillway_proto::admin::MAX_TOPOLOGY_BYTES;
use rillway_record::did_you_mean;
use rillway_topology::{PARAMETER_PREFIX, Topology};
use rillway_worker::CompiledTopology;

use super::output;
use super::registry::RegistryFlags;
use crate::files::Source;

/// The topologies that are compiled into this binary.
pub struct Topologies(Vec<(Topology, CompiledTopology)>);

pub struct Found {
    pub topology: Topology,
    pub origin: Origin,
}

pub enum Origin {
    File(TopologyFile),
    Compiled(Box<CompiledTopology>),
}

pub struct TopologyFile {
    pub name: String,
    pub text: String,
    /// The schemas and Python files that it names, by their paths, and the values that its parameters were given.
    pub files: BTreeMap<String, String>,
}

/// For the notes of [`Topology::review`]. They wait until a command has succeeded, so that an error stands alone.
pub fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| output::note(format_args!("note: {note}")));
}

impl Topologies {
    pub fn new(topologies: impl IntoIterator<Item = crate::Topology>) -> Result<Self> {
        let mut all = Self(Vec::new());
        for crate::Topology { topology, held } in topologies {
            let name = topology.application();
            let Some(held) = held else {
                bail!("`{name}` is a YAML topology, which is submitted as a file and not compiled in");
            };
            let twice = all.0.iter().any(|(_, other)| other.name() == held.name());
            ensure!(!twice, "this binary holds two topologies named `{name}` with the same version");
            all.0.push((topology, held));
        }
        Ok(all)
    }

    pub fn held(&self) -> Vec<CompiledTopology> {
        self.0.iter().map(|(_, held)| held.clone()).collect()
    }

    pub fn find(&self, name: &Path, parameters: &BTreeMap<String, String>) -> Result<Found> {
        self.find_from(Path::new(""), name, parameters)
    }

    /// An application's name, of whose versions the last counts, or else a path from `folder`.
    pub fn find_from(&self, folder: &Path, name: &Path, parameters: &BTreeMap<String, String>) -> Result<Found> {
        if let Some((topology, held)) = self.0.iter().rfind(|(topology, _)| name.as_os_str() == topology.application())
        {
            ensure!(parameters.is_empty(), "a Rust topology has no parameters to set");
            return Ok(Found { topology: topology.clone(), origin: Origin::Compiled(held.clone().into()) });
        }
        let source = Source(folder.join(name));
        if !self.0.is_empty() && !source.is_stdin() && !source.0.exists() {
            let names: Vec<&str> = self.0.iter().map(|(topology, _)| topology.application()).collect();
            let hint = did_you_mean(&name.to_string_lossy(), names.iter().copied());
            bail!("`{source}` is neither a file nor one of this binary's applications ({}){hint}", names.join(", "));
        }
        let (name, text, files) = (source.to_string(), source.read_to_string(MAX_TOPOLOGY_BYTES)?, RefCell::default());
        let declared = RefCell::new(BTreeSet::new());
        let read = |path: &str| {
            let (beside, said) = (Source(source.0.parent().unwrap_or(folder).join(path)), |error| format!("{error:#}"));
            let text = match (path.strip_prefix(rillway_sql::SUBJECT_PREFIX), path.strip_prefix(PARAMETER_PREFIX)) {
                (Some(subject), _) => RegistryFlags::from_environment().map_err(said)?.type_of(subject)?,
                (_, Some(parameter)) => {
                    declared.borrow_mut().insert(parameter.to_owned());
                    parameters.get(parameter).cloned().ok_or("it is not set")?
                }
                _ => beside.read_to_string(MAX_TOPOLOGY_BYTES).map_err(said)?,
            };
            BTreeMap::insert(&mut files.borrow_mut(), path.to_owned(), text.clone());
            Ok(text)
        };
        let topology = rillway_sql::read(&text, &name, &read)?;
        let declared = declared.into_inner();
        if let Some(unknown) = parameters.keys().find(|given| !declared.contains(*given)) {
            bail!(
                "{name} declares no parameter `{unknown}`{}",
                did_you_mean(unknown, declared.iter().map(String::as_str))
            );
        }
        Ok(Found { topology, origin: Origin::File(TopologyFile { name, text, files: files.into_inner() }) })
    }
}
