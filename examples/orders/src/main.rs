//! A shop's orders: joined to their customers, summed up by visit, and billed.
//!
//! This binary has all of `rillway`'s commands, with `shop` in the place of a topology file.
//! `ORDERS_PREFIX` goes before every name, so that several copies can share a broker.

mod billing;
mod progress;
mod shop;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match shop::topology(&std::env::var("ORDERS_PREFIX").unwrap_or_default()) {
        Ok(topology) => rillway::main([topology]),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
