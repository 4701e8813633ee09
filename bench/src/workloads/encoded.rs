//! `filter-project` with Avro or Protobuf in and out. The bytes are written by hand, and not by the product.

use nexmark::event::Bid;

use super::events::{self, BIDS};
use super::script::Script;
use super::{Scale, Workload, filter_project};
use crate::tally::Tally;

const BID: [&str; 7] = ["auction", "bidder", "price", "date_time", "channel", "url", "extra"];
const BID_NUMBERS: usize = 4;
const RESULT: [&str; 3] = ["auction", "bidder", "cents"];

/// Writes a record of some numbers and then some texts.
type Encode = fn(&[u64], &[&str]) -> Vec<u8>;

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn filter_project_avro(scale: Scale) -> Workload {
    let schema = |names: &[&str]| {
        let kinds = (0..).map(|index| if index < BID_NUMBERS { "long" } else { "string" });
        let fields: Vec<_> =
            names.iter().zip(kinds).map(|(name, kind)| serde_json::json!({"name": name, "type": kind})).collect();
        serde_json::json!({"type": "record", "name": "Bid", "fields": fields}).to_string()
    };
    encoded(scale, "avro", [schema(&BID), schema(&RESULT)], |numbers, texts| {
        let mut out = Vec::new();
        numbers.iter().for_each(|number| varint(number << 1, &mut out));
        for text in texts {
            varint((text.len() as u64) << 1, &mut out);
            out.extend(text.bytes());
        }
        out
    })
}

pub fn filter_project_protobuf(scale: Scale) -> Workload {
    let schema = |names: &[&str]| {
        let field =
            |(index, name)| format!("{} {name} = {};", if index < BID_NUMBERS { "int64" } else { "string" }, index + 1);
        format!("syntax = 'proto3'; message Bid {{ {} }}", names.iter().enumerate().map(field).collect::<String>())
    };
    encoded(scale, "protobuf", [schema(&BID), schema(&RESULT)], |numbers, texts| {
        let mut out = Vec::new();
        for (field, number) in (1..).zip(numbers).filter(|(_, number)| **number != 0) {
            out.push(field << 3);
            varint(*number, &mut out);
        }
        for (field, text) in (numbers.len() as u8 + 1..).zip(texts) {
            out.push(field << 3 | 2);
            varint(text.len() as u64, &mut out);
            out.extend(text.bytes());
        }
        out
    })
}

fn encoded(scale: Scale, format: &'static str, [bid, result]: [String; 2], encode: Encode) -> Workload {
    let json = filter_project(scale);
    let (mut script, mut expected) = (Script::default(), Tally::stream());
    let counts = (json.script.warm_ups[0].len(), json.script.measured.len());
    script.fill(events::bids(), counts, |script, Bid { auction, bidder, price, channel, url, date_time, extra }| {
        let [auction, bidder, price] = [auction, bidder, price].map(|number| number as u64);
        script.push(BIDS, "", &encode(&[auction, bidder, price, date_time], &[&channel, &url, &extra]), date_time);
        if price > 10_000 {
            expected.add(b"", &encode(&[auction, bidder, price * 91], &[]));
        }
    });
    let declared = |file| format!("value_format: {{type: {format}, schema: {file}, registry: false}}");
    let topology = json.topology.replace("$bids", &format!("$bids, {}", declared("bid")));
    let topology = topology.replace("$output", &format!("{{topic: $output, {}}}", declared("result")));
    Workload { files: vec![("bid", bid), ("result", result)], ..Workload::new(format, &topology, script, expected) }
}
