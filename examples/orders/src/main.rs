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
    // Freed pages go back after 10 ms. With the default of a second, a burst takes a worker beyond `--memory`.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    match shop::topology(&std::env::var("ORDERS_PREFIX").unwrap_or_default()) {
        Ok(topology) => rillway::main([topology]),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
