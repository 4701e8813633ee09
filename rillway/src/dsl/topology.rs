use rillway_topology::TopologyError;

/// An application's logical plan and settings, from a YAML file or from Rust. Clones share it.
#[derive(Clone)]
pub struct Topology(pub(crate) rillway_topology::Topology);

impl Topology {
    /// Reads and checks a topology file. `file_name` is only for error messages.
    pub fn from_yaml(text: &str, file_name: &str) -> Result<Self, TopologyError> {
        rillway_topology::Topology::from_yaml(text, file_name).map(Self)
    }

    /// The application's name.
    pub fn application(&self) -> &str {
        self.0.application()
    }

    /// The declared version of a topology written in Rust.
    pub fn version(&self) -> Option<&str> {
        self.0.version()
    }

    /// For this crate's own tests, which look at plans.
    #[doc(hidden)]
    pub fn internals(&self) -> &rillway_topology::Topology {
        &self.0
    }
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
