use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use nexmark::event::Bid;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{day, grouped, minute, table};
use crate::nexmark::input::Events;
use crate::tally::Tally;

const PRICES: [(&str, Range<usize>); 4] =
    [("", 0..usize::MAX), ("low_", 0..10_000), ("middle_", 10_000..1_000_000), ("high_", 1_000_000..usize::MAX)];
const PLACES: usize = 10;

/// Sets a field for each range of prices, to the number of different things that its bids give.
fn count(row: &mut Value, name: &str, bids: &[&Bid], thing: impl Fn(usize, &Bid) -> usize) {
    for (prefix, prices) in &PRICES {
        let within = bids.iter().enumerate().filter(|(_, bid)| prices.contains(&bid.price));
        row[format!("{prefix}{name}")] =
            within.map(|(index, bid)| thing(index, bid)).collect::<HashSet<_>>().len().into();
    }
}

fn with_statistics(mut row: Value, bids: &[&Bid]) -> String {
    count(&mut row, "bids", bids, |index, _| index);
    count(&mut row, "bidders", bids, |_, bid| bid.bidder);
    count(&mut row, "auctions", bids, |_, bid| bid.auction);
    row.to_string()
}

pub fn q15(events: &Events) -> Tally {
    let days = grouped(&events.bids, |bid| day(bid.date_time));
    table(days.into_iter().map(|(day, bids)| (day, with_statistics(json!({}), &bids))))
}

pub fn q16(events: &Events) -> Tally {
    table(grouped(&events.bids, |bid| (&bid.channel, day(bid.date_time))).into_iter().map(|((channel, day), bids)| {
        let row = json!({ "minute": minute(bids[bids.len() - 1].date_time) });
        (json!({ "channel": channel, "day": day }).to_string(), with_statistics(row, &bids))
    }))
}

pub fn q17(events: &Events) -> Tally {
    table(grouped(&events.bids, |bid| (bid.auction, day(bid.date_time))).into_iter().map(|((auction, day), bids)| {
        let (mut row, prices) = (json!({}), || bids.iter().map(|bid| bid.price));
        count(&mut row, "bids", &bids, |index, _| index);
        row["lowest"] = prices().min().into();
        row["highest"] = prices().max().into();
        row["average"] = (prices().sum::<usize>() / bids.len()).into();
        row["total"] = prices().sum::<usize>().into();
        (json!({ "auction": auction, "day": day }).to_string(), row.to_string())
    }))
}

/// The fields after the auction and the bidder, without braces.
fn details(Bid { price, channel, url, date_time, extra, .. }: &Bid) -> String {
    format!(r#""price":{price},"channel":"{channel}","url":"{url}","date_time":{date_time},"extra":"{extra}""#)
}

pub fn q18(events: &Events) -> Tally {
    table(grouped(&events.bids, |bid| (bid.auction, bid.bidder)).into_iter().map(|((auction, bidder), bids)| {
        (json!({ "auction": auction, "bidder": bidder }).to_string(), format!("{{{}}}", details(bids[bids.len() - 1])))
    }))
}

fn place_key(auction: usize, place: usize) -> String {
    format!(r#"{{"auction":{auction},"place":{place}}}"#)
}

pub fn q19(events: &Events) -> Tally {
    table(grouped(&events.bids, |bid| bid.auction).into_iter().flat_map(|(auction, mut bids)| {
        bids.sort_by_key(|bid| Reverse(bid.price));
        let row = move |(bid, place): (&Bid, _)| {
            (place_key(auction, place), format!(r#"{{"bidder":{},{}}}"#, bid.bidder, details(bid)))
        };
        bids.into_iter().zip(1..=PLACES).map(row)
    }))
}

/// For q19, Flink writes a row for each place, and Rillway a list for each auction.
pub fn add_places(tally: &mut Tally, key: &[u8], value: &[u8]) -> Result<()> {
    if key.starts_with(b"{") {
        tally.add(key, value);
        return Ok(());
    }
    let (auction, bids): (usize, Vec<&RawValue>) = (serde_json::from_slice(key)?, serde_json::from_slice(value)?);
    for index in 0..bids.len().max(PLACES) {
        tally.add(place_key(auction, index + 1).as_bytes(), bids.get(index).map_or("", |bid| bid.get()).as_bytes());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_list_equals_the_rows_of_its_places_and_no_others() {
        let of = |records: &[(&str, &str)]| {
            let mut tally = Tally::table();
            records.iter().for_each(|(key, value)| add_places(&mut tally, key.as_bytes(), value.as_bytes()).unwrap());
            tally
        };
        let rows = of(&[(&place_key(7, 1), "9"), (&place_key(7, 2), "5")]);
        let passes = |last| of(&[("7", "[9,5,1]"), ("7", last)]).check_against(&rows).is_ok();
        assert_eq!(["[9,5]", "[5,9]", "[9]", "[9,5,1]"].map(passes), [true, false, false, false]);
    }
}
