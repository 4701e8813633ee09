//! `query`.

use anyhow::Result;
use clap::Args;
use rillway_proto::admin::{RowsQuery, Served, StandbyRead, StoreFollower};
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
    /// Keys that begin so
    #[arg(long, conflicts_with_all = ["key", "from", "to"])]
    prefix: Option<String>,
    /// The first key of a range
    #[arg(long, value_name = "KEY", allow_negative_numbers = true, conflicts_with = "key")]
    from: Option<String>,
    /// The last key of a range
    #[arg(long, value_name = "KEY", allow_negative_numbers = true, conflicts_with = "key")]
    to: Option<String>,
    /// Windows that start, and sessions that end, at this time or later
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Windows and sessions that start at this time or earlier
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The rows of a versioned table at this time
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,
    /// Read from standbys, which may be behind
    #[arg(long)]
    standby: bool,
    /// After the rows, keep printing every committed change
    #[arg(long, short, conflicts_with_all = ["as_of", "standby"])]
    follow: bool,
    /// Stop after so many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

impl Query {
    pub async fn execute(self, cluster: &Cluster) -> Result<()> {
        let client = cluster.client()?;
        let mut printer = Printer::new(cluster.json, false);
        let Self { key, prefix, from, to, since, until, as_of, standby, .. } = self;
        let mut query = RowsQuery { key, prefix, from, to, since, until, as_of, standby, after: None, limit: None };
        let (limit, mut printed) = (self.limit.unwrap_or(u64::MAX), 0);
        if self.follow {
            return follow(client.follow(&self.application, &self.store, query)?, printer, limit).await;
        }
        loop {
            query.limit = Some((limit - printed).min(MAX_ROWS.into()) as u32);
            let rows = client.query(&self.application, &self.store, &query).await?;
            rows.rows.iter().try_for_each(|line| printer.print_json(line.get()))?;
            printed += rows.rows.len() as u64;
            for Served { partition, worker, standby, .. } in rows.served.iter().filter(|_| query.after.is_none()) {
                if let Some(StandbyRead { lag }) = standby {
                    output::note(format_args!(
                        "partition {partition} is from the standby {worker}, {lag} offsets behind"
                    ));
                }
            }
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

async fn follow(mut follower: StoreFollower, mut printer: Printer, mut left: u64) -> Result<()> {
    while left > 0 {
        let changes = follower.next().await?;
        if changes.reset {
            output::note("the store was replaced, so all its rows follow again; any that does not is gone");
        }
        for line in changes.rows.iter().take(left as usize) {
            printer.print_json(line.get())?;
            left -= 1;
        }
        printer.flush()?;
    }
    printer.finish()
}
