//! The metrics that Prometheus expects of any process. Most are absent without Linux's `/proc`.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

/// Linux's `USER_HZ`, which is part of its interface.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug)]
struct Process {
    started: f64,
}

/// What a server adds its own metrics to.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    registry.register_collector(Box::new(Process { started }));
    registry.register("rillway_build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry
}

pub fn resident_bytes() -> Option<u64> {
    Some(number_after("/proc/self/status", "VmRSS:")? * 1024)
}

fn number_after(path: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn cpu_seconds() -> Option<f64> {
    let text = fs::read_to_string("/proc/self/stat").ok()?;
    // User and system time, counted from after the program's name, which may hold anything.
    let times = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
        let most_files = number_after("/proc/self/limits", "Max open files").map(|limit| limit as f64);
        let gauges = [
            ("process_start_time_seconds", "When it began to serve, since the epoch.", Some(self.started)),
            ("process_resident_memory_bytes", "What it holds in RAM.", resident_bytes().map(|bytes| bytes as f64)),
            ("process_open_fds", "Open files and sockets.", open_files),
            ("process_max_fds", "The limit on open files and sockets.", most_files),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
            }
        }
        let Some(seconds) = cpu_seconds() else { return Ok(()) };
        let mut cpu =
            encoder.encode_descriptor("process_cpu_seconds", "User and system time.", None, MetricType::Counter)?;
        cpu.encode_counter::<NoLabelSet, _, u64>(&seconds, None)
    }
}
