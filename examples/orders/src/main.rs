//! A shop's orders: joined to their customers, summed up by visit, and billed.
//!
//! This binary has all of `rillway`'s commands, with `shop` in the place of a topology file.
//! `ORDERS_PREFIX` goes before every name, so that several copies can share a broker.

mod billing;
mod progress;
mod shop;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The allocator's settings. Its defaults keep freed pages for so long that a burst takes a worker beyond `--memory`.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "malloc_conf")]
static MALLOC_CONF: &u8 = &c"dirty_decay_ms:500,narenas:2,thp:never".to_bytes_with_nul()[0];

fn main() -> ExitCode {
    match shop::topology(&std::env::var("ORDERS_PREFIX").unwrap_or_default()) {
        Ok(topology) => rillway::main([topology]),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
