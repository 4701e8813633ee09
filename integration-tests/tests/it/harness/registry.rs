//! A real schema registry.

use std::process::Command;

use super::{Process, Sandbox, eventually, free_address, repository};

pub fn registry_script(arguments: &[&str]) -> Command {
    let mut command = Command::new(repository("scripts/registry"));
    command.args(arguments).env("no_proxy", "127.0.0.1");
    command
}

/// It stops when the process is dropped.
pub fn start_registry(home: &Sandbox) -> (Process, String) {
    let address = free_address();
    let registry = home.spawn("registry", registry_script(&["serve", address.rsplit(':').next().unwrap()]));
    eventually("the registry listens", || std::net::TcpStream::connect(&address).is_ok(), |listens| *listens);
    (registry, address)
}
