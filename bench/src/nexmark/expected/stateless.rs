use nexmark::event::Bid;

use super::{day, minute, stream};
use crate::nexmark::input::Events;
use crate::tally::Tally;

/// The fields that several queries pass on, without braces.
pub fn passed(Bid { auction, bidder, price, date_time, extra, .. }: &Bid) -> String {
    format!(r#""auction":{auction},"bidder":{bidder},"price":{price},"date_time":{date_time},"extra":"{extra}""#)
}

fn in_euros(price: usize) -> String {
    format!("{}.{:03}", price * 908 / 1000, price * 908 % 1000)
}

pub fn q0(events: &Events) -> Tally {
    stream(events.bids.iter().map(|bid| format!("{{{}}}", passed(bid))))
}

pub fn q1(events: &Events) -> Tally {
    stream(events.bids.iter().map(|Bid { auction, bidder, price, date_time, extra, .. }| {
        let price = in_euros(*price);
        format!(
            r#"{{"auction":{auction},"bidder":{bidder},"price":{price},"date_time":{date_time},"extra":"{extra}"}}"#
        )
    }))
}

pub fn q2(events: &Events) -> Tally {
    let selected = events.bids.iter().filter(|bid| bid.auction % 123 == 0);
    stream(selected.map(|Bid { auction, price, .. }| format!(r#"{{"auction":{auction},"price":{price}}}"#)))
}

pub fn q10(events: &Events) -> Tally {
    stream(events.bids.iter().map(|bid| {
        format!(r#"{{{},"day":"{}","minute":"{}"}}"#, passed(bid), day(bid.date_time), minute(bid.date_time))
    }))
}

pub fn q14(events: &Events) -> Tally {
    let selected = events.bids.iter().filter(|bid| (1_000_000_001..50_000_000_000).contains(&(bid.price * 908)));
    stream(selected.map(|Bid { auction, bidder, price, date_time, extra, .. }| {
        let time_of_day = match date_time / 3_600_000 % 24 {
            8..=18 => "day",
            7 | 19 => "other",
            _ => "night",
        };
        let (price, letters) = (in_euros(*price), extra.matches('c').count());
        format!(r#"{{"auction":{auction},"bidder":{bidder},"price":{price},"time_of_day":"{time_of_day}","#)
            + &format!(r#""date_time":{date_time},"extra":"{extra}","letters":{letters}}}"#)
    }))
}

fn with_channel(Bid { auction, bidder, price, channel, .. }: &Bid) -> String {
    format!(r#""auction":{auction},"bidder":{bidder},"price":{price},"channel":"{channel}""#)
}

pub fn q21(events: &Events) -> Tally {
    stream(events.bids.iter().filter_map(|bid| {
        let id = match bid.channel.to_lowercase().as_str() {
            "apple" => "0",
            "google" => "1",
            "facebook" => "2",
            "baidu" => "3",
            _ => bid.url.split('&').find_map(|parameter| parameter.strip_prefix("channel_id="))?,
        };
        Some(format!(r#"{{{},"channel_id":"{id}"}}"#, with_channel(bid)))
    }))
}

pub fn q22(events: &Events) -> Tally {
    stream(events.bids.iter().map(|bid| {
        let parts: Vec<_> = bid.url.split('/').collect();
        format!(r#"{{{},"dir1":"{}","dir2":"{}","dir3":"{}"}}"#, with_channel(bid), parts[3], parts[4], parts[5])
    }))
}
