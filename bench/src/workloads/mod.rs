mod rekey_count;

use anyhow::Result;

pub use self::rekey_count::RekeyCount;

pub fn all() -> [&'static dyn Workload; 1] {
    [&rekey_count::AS_WRITTEN]
}

pub trait Workload {
    fn name(&self) -> &'static str;

    /// Rillway's topology file, under the names of one run.
    fn topology(&self, application: &str, input: &str, output: &str) -> Result<String>;

    /// The same every time.
    fn input(&self) -> Box<dyn Input>;

    fn oracle(&self) -> Box<dyn Oracle>;
}

/// Endless values.
pub trait Input {
    fn next_value(&mut self) -> &[u8];
}

/// Works out the right result from the input, and holds an engine's output against it.
pub trait Oracle {
    fn expect(&mut self, input: &[u8]);

    fn observe(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// How many input records the output so far accounts for.
    fn progress(&self) -> u64;

    fn verify(&self) -> Result<()>;
}
