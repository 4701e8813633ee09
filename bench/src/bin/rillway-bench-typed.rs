//! The first two workloads in the Rust DSL, as a user's own binary would hold them.

use std::process::ExitCode;

use rillway::{Config, Fallible, Format, Guarantee, Sink, StreamsBuilder};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    // Freed pages go back after 10 ms. With the default of a second, a burst takes a worker beyond `--memory`.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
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
