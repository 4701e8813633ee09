//! The SQL front end: it turns a script in ksqlDB's dialect into the same logical plan as a topology file.
//!
//! `syntax` parses statements, and `script` carries them out in turn. A `query` becomes calls of the topology's
//! builder, and `typing` writes its expressions in the language that plans hold. [`shell`] decides what the
//! statements of `rillway sql` ask of a cluster. This crate never knows about stores, or records in flight.
//!
//! ```
//! let script = "CREATE STREAM orders (item STRING, price INT) WITH (kafka_topic = 'orders', value_format = 'JSON');
//!               CREATE TABLE totals AS SELECT item, SUM(price) AS total FROM orders GROUP BY item;";
//! let topology = rillway_sql::read_files(script, "shop.sql", &Default::default())?;
//! assert_eq!(topology.application(), "shop");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod definition;
mod flow;
mod function;
mod options;
mod query;
mod registry;
mod script;
pub mod shell;
mod syntax;
mod topics;
mod typing;

use std::collections::BTreeMap;
use std::path::Path;

use rillway_expr::as_one_file;
use rillway_topology::{Topology, TopologyError};

pub use self::registry::{ReadFile, SUBJECT_PREFIX};
use self::script::Script;

/// A stored definition has no file name, so its text alone must tell too.
fn is_script(text: &str, file_name: &str) -> bool {
    Path::new(file_name).extension().is_some_and(|it| it.eq_ignore_ascii_case("sql")) || syntax::starts_as_script(text)
}

/// Reads and checks a script or a topology file, whichever it is. Unless a script names its application, the file's name does.
pub fn read(text: &str, file_name: &str, read_file: ReadFile<'_>) -> Result<Topology, TopologyError> {
    if !is_script(text, file_name) {
        return Topology::from_yaml_with(text, file_name, read_file);
    }
    let application = Path::new(file_name).file_stem().unwrap_or_default().to_string_lossy();
    Topology::from_text(text, file_name, |text| {
        as_one_file(|| Script::read(text, &application, read_file)?.into_plan())
    })
}

/// As [`read`], for a file that was submitted with all that it names.
pub fn read_files(text: &str, file_name: &str, files: &BTreeMap<String, String>) -> Result<Topology, TopologyError> {
    if is_script(text, file_name) {
        read(text, file_name, &registry::among(files))
    } else {
        Topology::from_files(text, file_name, files)
    }
}
