//! The first two workloads in the Rust DSL, as a user's own binary would hold them.

use std::process::ExitCode;

use rillway::{Config, Fallible, Format, Guarantee, Sink, StreamsBuilder};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The allocator's settings. Its defaults keep freed pages for so long that a burst takes a worker beyond `--memory`.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "malloc_conf")]
static MALLOC_CONF: &u8 = &c"dirty_decay_ms:500,narenas:2,thp:never".to_bytes_with_nul()[0];

#[derive(Serialize, Deserialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
}

#[derive(Serialize, Deserialize)]
struct LargeBid {
    auction: u64,
    bidder: u64,
    cents: u64,
}

fn main() -> Fallible<ExitCode> {
    let (name, builder) = (std::env::var("BENCH_NAME")?, StreamsBuilder::new());
    let (bids, output) = (builder.stream::<Option<String>, Bid>(format!("{name}-bids")), format!("{name}-output"));
    match std::env::var("BENCH_WORKLOAD")?.as_str() {
        "filter-project" => bids
            .filter(|_, bid| bid.price > 10_000)
            .map_values(|_, Bid { auction, bidder, price }| LargeBid { auction, bidder, cents: price * 91 })
            .to(output),
        "rekey-count" => bids
            .group_by(|_, bid| bid.bidder.to_string())
            .count("counts")
            .to(Sink::topic(output).value_format(Format::long())),
        other => return Err(format!("there is no workload `{other}`").into()),
    }
    Ok(rillway::main([builder.build(&Config::new(name, "1").guarantee(Guarantee::ExactlyOnce))?]))
}
