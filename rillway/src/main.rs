//! The stock binary, which runs any YAML topology.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The allocator's settings. Its defaults keep freed pages for so long that a burst takes a worker beyond `--memory`.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "malloc_conf")]
static MALLOC_CONF: &u8 = &c"dirty_decay_ms:500,narenas:2,thp:never".to_bytes_with_nul()[0];

fn main() -> std::process::ExitCode {
    rillway::main([])
}
