//! `sql`: a shell on the cluster.

mod declarations;
mod editor;
mod rows;
mod select;

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rillway_proto::admin::{AdminClient, MAX_TOPOLOGY_BYTES, NewTopic, Produce, Submission, TopologySource};
use rillway_proto::cluster::Definition;
use rillway_record::{RawRecord, Record, check_name};
use rillway_sql::SUBJECT_PREFIX;
use rillway_sql::shell::{self, Action, Directory, Listing, ScriptFile, Session, WantedTopic};

use self::editor::Editor;
use super::Cluster;
use super::submit::{ConsentFlags, Waiting};
use crate::cli::output::{self, OutputClosed};
use crate::cli::registry::RegistryFlags;
use crate::cli::{explain, records};
use crate::files::Source;

#[derive(Args)]
pub struct Sql {
    /// A file of statements to run; `-` is standard input [default: ask for them]
    file: Option<PathBuf>,
    /// Statements to run, before those of the file
    #[arg(long, short, value_name = "STATEMENT")]
    execute: Vec<String>,
    /// See only the streams and tables of this application
    #[arg(long, value_name = "APP")]
    application: Option<String>,
    /// Keep declarations in the topic NAME.sql.declarations, and call applications NAME-sql-..., as a team's token needs
    #[arg(long, env = "RILLWAY_SQL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    consent: ConsentFlags,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    registry: RegistryFlags,
}

struct Shell<'a> {
    flags: &'a Sql,
    cluster: &'a Cluster,
    client: AdminClient,
    session: Session<'a>,
}

impl Sql {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        self.registry.install()?;
        self.namespace.as_deref().map_or(Ok(()), check_name).context("--namespace")?;
        let read = |path: &str| self.registry.type_of(path.strip_prefix(SUBJECT_PREFIX).unwrap_or(path));
        let mut shell = Shell { flags: &self, cluster, client: cluster.client()?, session: Session::new(&read) };
        for text in &self.execute {
            shell.run(text, "-e").await?;
        }
        let file =
            self.file.clone().or_else(|| (self.execute.is_empty() && !stdin().is_terminal()).then(|| "-".into()));
        match file.map(Source) {
            Some(file) => shell.run(&file.read_to_string(MAX_TOPOLOGY_BYTES)?, &file.to_string()).await,
            None if self.execute.is_empty() => shell.converse().await,
            None => Ok(()),
        }
    }
}

impl Shell<'_> {
    /// An error or Ctrl-C ends only the statements in hand.
    async fn converse(&mut self) -> Result<()> {
        let mut editor = Editor::new(&self.directory().await?)?;
        output::note("End each statement with `;`. Try SHOW STREAMS; or SHOW TABLES; and leave with Ctrl-D.");
        while let Some(text) = editor.read()? {
            let outcome = tokio::select! {
                outcome = self.run(&text, "input") => outcome,
                _ = tokio::signal::ctrl_c() => output::line(""),
            };
            match outcome {
                Err(error) if error.is::<OutputClosed>() => return Err(error),
                Err(error) => output::note(format_args!("error: {error:#}")),
                Ok(()) => self.directory().await.iter().for_each(|directory| editor.learn(directory)),
            }
        }
        Ok(())
    }

    /// Stops at the first statement that fails.
    async fn run(&mut self, text: &str, name: &str) -> Result<()> {
        for statement in shell::split(text.trim_start_matches('\u{feff}'), name)? {
            let directory = self.directory().await?;
            let action = self.session.decide(&statement, name, &directory)?;
            self.carry_out(action).await?;
        }
        Ok(())
    }

    /// It is read for each statement, since others may change the cluster at any time.
    async fn directory(&self) -> Result<Directory> {
        let (mut directory, only) = (Directory::new(self.flags.namespace.as_deref()), self.flags.application.as_ref());
        let names = match only {
            Some(name) => vec![name.clone()],
            None => self.client.list().await?.into_iter().map(|summary| summary.name).collect(),
        };
        for name in names {
            let status = self.client.application(&name).await?;
            let (text, files) = match &status.definition {
                Definition::Yaml { text, files } => (text.as_str(), files),
                Definition::Rust { .. } => ("", &Default::default()),
            };
            let added = directory.add_application(&name, status.summary.state.to_string(), text, files);
            added.with_context(|| format!("the script of `{name}` cannot be read"))?;
        }
        if only.is_none() {
            for (key, text) in declarations::read(&self.client, &self.declarations()).await? {
                directory.add_declaration(&text).with_context(|| format!("the declaration of {key} cannot be read"))?;
            }
        }
        Ok(directory)
    }

    async fn carry_out(&self, action: Action) -> Result<()> {
        let client = &self.client;
        match action {
            Action::Say(text) => self.say(&text),
            Action::Show(listing) => rows::print_listing(listing, self.cluster.json),
            Action::ShowTopics => {
                let rows =
                    client.topics().await?.into_iter().map(|(name, partitions)| vec![name, partitions.to_string()]);
                rows::print_listing(
                    Listing { header: vec!["NAME".into(), "PARTITIONS".into()], rows: rows.collect() },
                    self.cluster.json,
                )
            }
            Action::Declare { key, text, topic } => {
                self.provide(topic).await?;
                declarations::write(client, &self.declarations(), &key, text.as_deref()).await?;
                self.say(&format!("{key} is {}", if text.is_some() { "created" } else { "dropped" }))
            }
            Action::Submit { script: ScriptFile { application, text, files }, topic } => {
                self.provide(topic).await?;
                let source = TopologySource::Yaml { text, file_name: format!("{application}.sql"), files };
                let submitted = client
                    .submit(&Submission { consent: self.flags.consent.clone().into(), ..Submission::of(source) })
                    .await?;
                self.flags.waiting.wait_and_report(self.cluster, client, submitted).await
            }
            Action::Delete { application } => {
                client.delete(&application).await?;
                self.say(&format!("{application} is deleted"))
            }
            Action::Explain(ScriptFile { application, text, files }) => {
                let topology = rillway_sql::read_files(&text, &format!("{application}.sql"), &files)?;
                explain::print(topology.plan(&client.topics().await?)?.layout())
            }
            Action::ExplainQuery(query) => explain::print(query.topology.plan_offline(1, &[])?.layout()),
            Action::Produce { topic, formats, record: Record { key, value, timestamp, .. } } => {
                let (formats, mut key_bytes, mut value_bytes) = (formats.for_topic(&topic), Vec::new(), Vec::new());
                let key = formats.key.encode(&key, &mut key_bytes).context("the key")?;
                let record = RawRecord::new(
                    key,
                    formats.value.encode(&value, &mut value_bytes).context("the value")?,
                    timestamp,
                );
                records::check_size(record)?;
                client.produce(&topic, &Produce { records: vec![record.into()] }).await?;
                self.say(&format!("wrote 1 record to {topic}"))
            }
            Action::Query(query) => select::run(client, &query, self.cluster.json).await,
        }
    }

    /// The topic that holds them.
    fn declarations(&self) -> String {
        format!("{}.sql.declarations", self.flags.namespace.as_deref().unwrap_or("rillway"))
    }

    fn say(&self, text: &str) -> Result<()> {
        if self.cluster.json { output::line(serde_json::json!({"message": text})) } else { output::line(text) }
    }

    async fn provide(&self, topic: Option<WantedTopic>) -> Result<()> {
        let Some(WantedTopic { name, partitions, replication, retention_ms, is_table }) = topic else { return Ok(()) };
        match (self.client.topics().await?.get(&name), partitions) {
            (Some(count), wanted) => ensure!(
                wanted.is_none_or(|it| it == *count),
                "the topic `{name}` has {}",
                output::counted(*count, "partition")
            ),
            (None, None) => bail!("there is no topic `{name}`; to create it, add PARTITIONS = 1 to the properties"),
            (None, Some(partitions)) => {
                self.client
                    .create_topic(&NewTopic {
                        name: name.clone(),
                        partitions,
                        compact: is_table,
                        retention_ms,
                        replication,
                    })
                    .await?;
                output::note(format_args!("created the topic {name}"));
            }
        }
        Ok(())
    }
}
