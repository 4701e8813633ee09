//! Certificates for servers on loopback.

use std::process::Command;

use super::Sandbox;

/// Writes `NAME.pem` and `NAME.key`. `flags` are those of `openssl req`; without any, it makes an authority.
pub fn certify(sandbox: &Sandbox, name: &str, flags: &str) {
    let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
    let mut openssl = Command::new("openssl");
    openssl.args(format!("req -x509 -subj /CN={name} -out {name}.pem {key} {flags}").split_whitespace());
    sandbox.spawn("openssl", openssl).finish().ok();
}
