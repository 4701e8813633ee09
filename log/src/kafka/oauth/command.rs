//! Tokens from a command that prints one.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::token::{TIMEOUT, Token, read_answer};

const POLL_PAUSE: Duration = Duration::from_millis(10);

/// Runs `line` in a shell. What it writes to standard error is dropped, since that may hold a secret.
pub fn fetch(line: &str) -> Result<Token, String> {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = shell.spawn().map_err(|error| format!("cannot start `sh`: {error}"))?;
    let output = output_of(&mut child);
    if let Ok(None) = child.try_wait() {
        // SAFETY: the shell has not been waited for, so the number of its group is still its own.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
        _ = child.wait();
    }
    Token::parse(&output?)
}

fn output_of(child: &mut Child) -> Result<String, String> {
    let (deadline, too_slow) = (Instant::now() + TIMEOUT, || format!("it did not end within {TIMEOUT:?}"));
    let (stdout, (send, answer)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    std::thread::Builder::new().spawn(move || send.send(read_answer(stdout))).map_err(|error| error.to_string())?;
    let output = answer.recv_timeout(TIMEOUT).map_err(|_| too_slow())??;
    loop {
        match child.try_wait().map_err(|error| error.to_string())? {
            Some(status) if status.success() => return Ok(output),
            Some(status) => return Err(format!("it ended with {status}; run it by hand to see why")),
            None if Instant::now() > deadline => return Err(too_slow()),
            None => std::thread::sleep(POLL_PAUSE),
        }
    }
}
