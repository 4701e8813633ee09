//! Reads a store on the workers that have its partitions, and merges what they give.

mod cursor;
mod events;
mod follow;
mod store;

use std::ops::Bound;

use actix_web::web::{Data, Json, Path, Query};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream};
use rillway_proto::admin::{ErrorKind, Rows, RowsQuery, Served};
use rillway_proto::query::{Keys, MAX_ROWS, Page, Paging, Selection};
use rillway_proto::wire::Peer;
use rillway_record::{Partition, time};
use serde_json::value::RawValue;

use self::store::Store;
use super::api::Api;
use super::{Answer, Refusal, refuse};
use crate::node::Node;

const DEFAULT_ROWS: u32 = 1_000;
/// The size of a page in bytes, which the partitions that are asked share.
const PAGE_BYTES: u32 = 8 << 20;
const CALLS_AT_ONCE: usize = 16;

pub fn routes(api: &mut Api) {
    api.get("/applications/{name}/stores/{store}", "Read a store's committed rows", rows);
    // The relay to the leader passes on only whole answers.
    api.get("/applications/{name}/stores/{store}/changes", "Follow a store's rows", events::serve).on_any_coordinator();
}

async fn rows(
    node: Data<Node>,
    peer: Data<Peer>,
    path: Path<(String, String)>,
    query: Query<RowsQuery>,
) -> Answer<Rows> {
    let (selection, limit) = (selection(&query)?, query.limit.unwrap_or(DEFAULT_ROWS));
    if !(1..=MAX_ROWS).contains(&limit) {
        return Err(invalid(format_args!("`limit` must be from 1 to {MAX_ROWS}, not {limit}")));
    }
    let start = match query.after.as_ref().map(|after| BASE64_URL_SAFE_NO_PAD.decode(after)) {
        Some(place) => Bound::Included(place.map_err(|_| invalid("`after` must be the `next` of the page before"))?),
        None => Bound::Unbounded,
    };
    let store = Store {
        node: &node,
        peer: &peer,
        application: &path.0,
        name: &path.1,
        standby: query.standby,
        needs_leader: true,
    };
    let ask = async |partitions: Vec<Partition>| {
        let count = partitions.len().max(1) as u32;
        // Keys are spread evenly, so each partition gives about its share of a page.
        let max_rows = limit.min(2 * limit / count + 16);
        let paging = Paging { start: start.clone(), max_rows, max_bytes: PAGE_BYTES / count };
        let calls = stream::iter(partitions).map(|partition| store.read(partition, &selection, &paging, None));
        calls.buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await
    };
    // A query may wait while another version takes over. That one's keys may lie on other partitions, so it starts again.
    loop {
        let version = store.version()?;
        let reading = async {
            let (partitions_of_key, others) = store.partitions(&selection.keys)?;
            let mut pages = ask(partitions_of_key).await?;
            if pages.iter().all(|(page, _)| page.rows.is_empty() && page.next.is_none()) {
                pages.extend(ask(others).await?);
            }
            Ok::<_, Refusal>(pages)
        };
        let pages = tokio::select! {
            pages = reading => pages,
            () = store.until_replaced(version) => continue,
        };
        if store.version()? == version {
            return merge(pages?, limit as usize).map(Json);
        }
    }
}

fn selection(query: &RowsQuery) -> Result<Selection, Refusal> {
    let keys = match (query.key.clone(), query.prefix.clone(), query.from.clone(), query.to.clone()) {
        (None, None, None, None) => Keys::All,
        (Some(key), None, None, None) => Keys::One(key),
        (None, Some(prefix), None, None) => Keys::Prefix(prefix),
        (None, None, from, to) => Keys::Range { from, to },
        _ => return Err(invalid("give a key, a prefix or a range, and not several of these")),
    };
    let time = |name: &str, text: &Option<String>| {
        let parsed = text.as_ref().map(|text| text.parse().or_else(|_| time::parse_timestamp(text)));
        parsed.transpose().map_err(|error| invalid(format_args!("`{name}`: {error}")))
    };
    Ok(Selection {
        keys,
        since: time("since", &query.since)?,
        until: time("until", &query.until)?,
        as_of: time("as_of", &query.as_of)?,
    })
}

/// Merges the partitions' pages. The result ends before the first key that some partition has not yet answered for.
fn merge(pages: Vec<(Page, Served)>, limit: usize) -> Result<Rows, Refusal> {
    let (mut next, mut rows, mut served) =
        (pages.iter().filter_map(|(page, _)| page.next.clone()).min(), vec![], vec![]);
    for (page, by) in pages {
        rows.extend(page.rows);
        served.push(by);
    }
    rows.sort_by(|(a, _), (b, _)| a.cmp(b));
    // A misplaced key has a row on several partitions, and no cursor could part those.
    let beyond = rows.iter().skip(limit).map(|(place, _)| place).find(|place| **place != rows[0].0);
    next = next.into_iter().chain(beyond.cloned()).min();
    let within = rows.into_iter().take_while(|(place, _)| next.as_ref().is_none_or(|next| place < next));
    let rows = within.map(|(_, line)| RawValue::from_string(line)).collect::<Result<_, _>>();
    let rows = rows.map_err(|error| refuse(ErrorKind::Internal, error))?;
    Ok(Rows { rows, next: next.map(|place| BASE64_URL_SAFE_NO_PAD.encode(place)), served })
}

fn invalid(message: impl ToString) -> Refusal {
    refuse(ErrorKind::Invalid, message)
}
