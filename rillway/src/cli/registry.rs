//! The flags that name the schema registry.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, FromArgMatches};
use rillway_schema::{RegistryConfig, type_of_subject, use_registry};

use crate::files::{MAX_SETTINGS_BYTES, Source, secret};

#[derive(Args)]
#[command(next_help_heading = "Schema registry")]
pub struct RegistryFlags {
    /// Its addresses, such as https://registry:8081
    #[arg(
        long,
        env = "RILLWAY_SCHEMA_REGISTRY",
        value_name = "URL,...",
        value_delimiter = ',',
        hide_env_values = true
    )]
    schema_registry: Vec<String>,
    /// USER:PASSWORD, or a bearer token. `@FILE` reads it from a file
    #[arg(
        long,
        env = "RILLWAY_SCHEMA_REGISTRY_AUTH",
        value_name = "SECRET",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    schema_registry_auth: Option<String>,
    /// The authorities that sign its certificate [default: the system's]
    #[arg(long, env = "RILLWAY_SCHEMA_REGISTRY_CA", value_name = "FILE")]
    schema_registry_ca: Option<PathBuf>,
    /// A certificate to show it, in PEM
    #[arg(long, env = "RILLWAY_SCHEMA_REGISTRY_CERT", value_name = "FILE", requires = "schema_registry_key")]
    schema_registry_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, env = "RILLWAY_SCHEMA_REGISTRY_KEY", value_name = "FILE", requires = "schema_registry_cert")]
    schema_registry_key: Option<PathBuf>,
}

impl RegistryFlags {
    /// For commands that have no such flags, as they work offline otherwise.
    pub fn from_environment() -> Result<Self> {
        let matches = Self::augment_args(clap::Command::new("rillway")).try_get_matches_from(["rillway"])?;
        Ok(Self::from_arg_matches(&matches)?)
    }

    /// Makes it this process's registry.
    pub fn install(&self) -> Result<()> {
        let config = self.config()?;
        Ok(off_the_runtime(|| use_registry(config))?)
    }

    /// The SQL type of a subject's latest schema.
    pub fn type_of(&self, subject: &str) -> Result<String, String> {
        let config = self.config().map_err(|error| format!("{error:#}"))?;
        let config = config.ok_or("no registry is named; set RILLWAY_SCHEMA_REGISTRY")?;
        off_the_runtime(|| type_of_subject(config, subject)).map(|of| of.to_string()).map_err(|error| error.to_string())
    }

    fn config(&self) -> Result<Option<RegistryConfig>> {
        let read = |path: &Path| Source(path.into()).read_to_string(MAX_SETTINGS_BYTES).map(String::into_bytes);
        let credentials = self.schema_registry_auth.as_deref().map(|value| secret("--schema-registry-auth", value));
        let identity = self.schema_registry_cert.as_deref().zip(self.schema_registry_key.as_deref());
        let config = RegistryConfig {
            urls: self.schema_registry.clone(),
            credentials: credentials.transpose()?,
            authorities: self.schema_registry_ca.as_deref().map(read).transpose()?,
            identity: identity.map(|(chain, key)| anyhow::Ok((read(chain)?, read(key)?))).transpose()?,
        };
        Ok(Some(config).filter(|config| !config.urls.is_empty()))
    }
}

/// A registry's client cannot be made on a thread that runs asynchronous work.
fn off_the_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().expect("it does not panic"))
}
