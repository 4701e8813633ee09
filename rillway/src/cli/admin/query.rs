//! `query`.

use anyhow::Result;
use clap::Args;
use rillway_proto::admin::RowsQuery;
use rillway_proto::query::MAX_ROWS;

use super::Cluster;
use crate::cli::output;
use crate::cli::records::Printer;

#[derive(Args)]
pub struct Query {
    /// The application
    #[arg(value_name = "APP")]
    application: String,
    /// One of its stores
    store: String,
    /// Text, or JSON for other keys [default: every key]
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,
    /// Stop after so many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

impl Query {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let mut printer = Printer::new(cluster.json, false);
        let mut query = RowsQuery { key: self.key, after: None, limit: None };
        let (limit, mut printed) = (self.limit.unwrap_or(u64::MAX), 0);
        loop {
            query.limit = Some((limit - printed).min(MAX_ROWS.into()) as u32);
            let rows = client.query(&self.application, &self.store, &query).await?;
            rows.lines.iter().try_for_each(|line| printer.print_json(line))?;
            printed += rows.lines.len() as u64;
            query.after = rows.next;
            if query.after.is_none() || printed >= limit {
                break;
            }
        }
        if printed == 0 {
            output::note("no rows");
        }
        printer.finish()
    }
}
