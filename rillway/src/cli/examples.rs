//! The examples that end each command's `--help`.

const EXAMPLES: &[(&str, &[&str])] = &[
    ("init", &["init my-job", "init my-job --sql"]),
    (
        "run",
        &["run delays.yaml --input flights=flights.csv --input airlines=airlines.csv --key airlines=carrier --final"],
    ),
    ("test", &["test delays.test.yaml"]),
    ("check", &["check delays.yaml"]),
    ("explain", &["explain delays.yaml --json"]),
    ("dev", &["dev", "dev --workers 3 --brokers localhost:9092"]),
    (
        "coordinator",
        &[
            "coordinator --brokers localhost:9092 --data-dir c1",
            "coordinator --brokers localhost:9092 --data-dir c2 --listen 127.0.0.1:7401 --join 127.0.0.1:7400",
        ],
    ),
    ("worker", &["worker --coordinator 127.0.0.1:7400 --data-dir w1 --threads 4 --memory 2GiB"]),
    ("plan", &["plan delays.yaml", "plan delays.yaml --discard totals --json"]),
    (
        "submit",
        &[
            "submit delays.yaml",
            "submit delays.yaml --set env=prod",
            "submit delays.yaml --discard totals",
            "submit delays.yaml --from-group old-app",
        ],
    ),
    ("list", &["list --json"]),
    ("status", &["status", "status delays --watch"]),
    ("why", &["why delays"]),
    ("events", &["events delays --follow"]),
    ("versions", &["versions delays"]),
    ("rollback", &["rollback delays", "rollback delays --to 3"]),
    ("pause", &["pause delays"]),
    ("resume", &["resume delays"]),
    ("skip", &["skip delays --task flights/2"]),
    ("redrive", &["redrive delays"]),
    ("reset", &["reset delays --to earliest", "reset delays --to 2026-01-31T12:00:00Z --yes"]),
    ("delete", &["delete delays --yes"]),
    ("query", &["query delays totals JFK", "query delays hourly --prefix J --since 2026-01-31T12:00:00Z"]),
    ("sql", &["sql", "sql queries.sql --json"]),
    ("workers", &["workers"]),
    ("drain", &["drain worker-2"]),
    ("members", &["members", "members remove 127.0.0.1:7401"]),
    ("tokens", &["tokens create sales --role admin --application 'sales-*' --topic 'sales.*'", "tokens revoke sales"]),
    ("topics", &["topics create flights --partitions 4", "topics list"]),
    ("produce", &["produce airlines airlines.csv --key carrier", "produce flights - --format jsonl"]),
    ("consume", &["consume airline-delays --final", "consume airline-delays --follow --latest"]),
    ("completions", &["completions bash"]),
];

pub fn added_to(command: clap::Command) -> clap::Command {
    EXAMPLES.iter().fold(command, |command, (name, lines)| {
        let lines: String = lines.iter().map(|line| format!("\n  rillway {line}")).collect();
        command.mut_subcommand(name, |subcommand| subcommand.after_help(format!("Examples:{lines}")))
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_has_examples_that_parse() {
        assert!(added_to(Cli::command()).get_subcommands().all(|command| command.get_after_help().is_some()));
        for line in EXAMPLES.iter().flat_map(|(_, lines)| *lines) {
            let parsed = Cli::command().try_get_matches_from(["rillway"].into_iter().chain(line.split(' ')));
            parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    /// It covers those that no test can run, as they need other hosts or another application's group.
    #[test]
    fn every_command_in_the_manual_parses() {
        let pages = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").read_dir().unwrap();
        let manual: String = pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
        let manual = manual.replace("\\\n", "");
        let scripts = manual.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
        let lines: Vec<_> = scripts.filter(|line| line.starts_with("rillway ")).collect();
        assert!(lines.len() > 30, "only {} commands were found", lines.len());
        for line in lines {
            let words = shlex::split(line).expect(line).into_iter().take_while(|word| word != "&");
            Cli::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
