//! The stock binary, which runs any YAML topology.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed pages go back after 10 ms. With the default of a second, a burst takes a worker beyond `--memory`.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    rillway::main([])
}
