//! An application whose version comes from `VERSION`, in place of two builds of one program.

use std::process::ExitCode;

use rillway::{Config, StreamsBuilder};

fn main() -> ExitCode {
    let [version, prefix] = ["VERSION", "PREFIX"].map(|name| std::env::var(name).expect("the test sets it"));
    let (builder, signature) = (StreamsBuilder::new(), version.clone());
    builder
        .stream::<String, String>(format!("{prefix}in"))
        .group_by(|_, word| word.clone())
        .count("counts")
        .to_stream()
        .map_values(move |_, count| count.map(|count| format!("{count} by {signature}")))
        .to(format!("{prefix}out"));
    rillway::main([builder.build(&Config::new(format!("{prefix}app"), version)).expect("the topology is valid")])
}
