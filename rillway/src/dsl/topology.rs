use rillway_topology::TopologyError;

/// An application's logical plan and settings, from a YAML file or from Rust. Clones share it.
#[derive(Clone)]
pub struct Topology {
    pub(crate) topology: rillway_topology::Topology,
    /// Absent for one that was read from YAML.
    pub(crate) held: Option<rillway_worker::CompiledTopology>,
}

impl Topology {
    /// Reads and checks a topology file. `file_name` is only for error messages.
    pub fn from_yaml(text: &str, file_name: &str) -> Result<Self, TopologyError> {
        rillway_topology::Topology::from_yaml(text, file_name).map(|topology| Self { topology, held: None })
    }

    /// The application's name.
    pub fn application(&self) -> &str {
        self.topology.application()
    }

    /// The declared version of a topology written in Rust.
    pub fn version(&self) -> Option<&str> {
        self.held.as_ref().map(|held| held.version.as_str())
    }

    /// For this crate's own tests, which look at plans.
    #[doc(hidden)]
    pub fn internals(&self) -> &rillway_topology::Topology {
        &self.topology
    }
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.topology.fmt(f)
    }
}
