//! Runs a Python function in a child process, which speaks to [`host.py`](HOST) over a socket, a line at a time.

mod values;

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use rillway_expr::Answer;
use rillway_record::Value;
use serde_json::json;

use self::values::Tag;
use crate::transport::{Failure, MAX_REPLY_BYTES, Transport, excerpt};

const HOST: &str = include_str!("../../python/host.py");

/// The only variables that it gets of this process's. Others may hold tokens and credentials.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "TMPDIR", "TZ", "LANG", "LC_ALL", "PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH"];
const FIXED: [(&str, &str); 6] = [
    // Otherwise `hash` and the order of sets would differ between processes, and so would results.
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUTF8", "1"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // Numerical libraries would start a thread for each core, whose buffers count against the limit of memory.
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
];

/// The least time that a file has for its imports, and to load a model.
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);
/// A longer line of output is cut into several.
const MAX_LINE_BYTES: u64 = 8 << 10;
/// The status with which the host ends after a `MemoryError`.
const OUT_OF_MEMORY: i32 = 71;

pub struct Python<'a> {
    pub interpreter: &'a Path,
    pub memory: u64,
    pub name: &'a str,
    pub file: &'a str,
    pub source: &'a str,
    pub batch: bool,
    pub timeout: Duration,
}

/// It must stay on the thread that started it: Linux kills the process when that thread ends.
pub struct Process {
    /// It is taken when the process has ended.
    child: Option<Child>,
    socket: BufReader<UnixStream>,
    tag: Tag,
    timeout: Duration,
    memory: u64,
}

fn command(interpreter: &Path, program: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.args(["-c", program]).env_clear().envs(FIXED);
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Fails unless it runs, and is new enough for the host.
pub fn check_interpreter(interpreter: &Path) -> io::Result<()> {
    let output = command(interpreter, "import sys; print(sys.version_info >= (3, 10))").output()?;
    if output.stdout == b"True\n" { Ok(()) } else { Err(io::Error::other("it is no Python of version 3.10 or later")) }
}

fn spawn(interpreter: &Path, name: &str) -> io::Result<(Child, UnixStream)> {
    let ((ours, theirs), (printed, output)) = (UnixStream::pair()?, io::pipe()?);
    let mut command = command(interpreter, HOST);
    // In a group of its own, it can be killed with all that it starts, and gets no Ctrl-C of the worker's.
    command.process_group(0);
    command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output);
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` is a bare system call, and so may be made between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    let (function, span, mut printed) = (name.to_owned(), tracing::Span::current(), BufReader::new(printed));
    std::thread::Builder::new().name("python-output".into()).spawn(move || {
        let (_span, mut line) = (span.entered(), Vec::new());
        while printed.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
            // Quoted, so that no text of a record can pass for a line of the log.
            tracing::info!(target: "rillway::python", function, "{:?}", String::from_utf8_lossy(line.trim_ascii_end()));
            line.clear();
        }
    })?;
    Ok((command.spawn()?, ours))
}

impl Python<'_> {
    pub fn start(&self) -> Result<Process, Failure> {
        let Self { interpreter, memory, name, file, source, batch, timeout } = self;
        let (child, socket) = spawn(interpreter, name).map_err(|error| {
            Failure::Misconfigured(format!("cannot start `{}`: {error}; --python names it", interpreter.display()))
        })?;
        let (socket, tag) = (BufReader::new(socket), Tag::random());
        let mut process =
            Process { child: Some(child), socket, tag, timeout: LOAD_TIMEOUT.max(*timeout), memory: *memory };
        let setup = json!({
            "name": name, "file": file, "source": source, "batch": batch, "memory": memory, "tag": process.tag.as_str(),
        });
        let problem = match process.exchange(setup.to_string().into_bytes()) {
            Ok(line) => serde_json::from_slice::<Option<String>>(&line).unwrap_or_else(|it| Some(it.to_string())),
            // No call is to blame for that.
            Err(Failure::Died(cause)) => return Err(Failure::Outage(format!("{cause} while it loaded `{file}`"))),
            Err(other) => return Err(other),
        };
        process.timeout = *timeout;
        problem.map_or(Ok(process), |problem| Err(Failure::Misconfigured(excerpt(&problem, 1000))))
    }
}

impl Process {
    fn exchange(&mut self, mut request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        request.push(b'\n');
        let (mut reply, timeout) = (Vec::new(), Some(self.timeout));
        let outcome = (self.socket.get_ref().set_read_timeout(timeout))
            .and_then(|()| self.socket.get_ref().set_write_timeout(timeout))
            .and_then(|()| self.socket.get_mut().write_all(&request))
            .and_then(|()| self.socket.by_ref().take(MAX_REPLY_BYTES).read_until(b'\n', &mut reply));
        match outcome {
            Ok(_) if reply.ends_with(b"\n") => Ok(reply),
            Ok(count) if count as u64 == MAX_REPLY_BYTES => {
                Err(Failure::Rejected(format!("its result takes more than {} MiB", MAX_REPLY_BYTES >> 20)))
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(Failure::Outage(format!("it did not return within {:?}", self.timeout)))
            }
            _ => Err(Failure::Died(self.end())),
        }
    }

    /// Kills the process and those that it has started, and says how it ended.
    fn end(&mut self) -> String {
        let Some(mut child) = self.child.take() else { return "its process has ended".into() };
        // SAFETY: it touches no memory. The group's id cannot have been reused, as the child is not yet reaped.
        unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
        match child.wait().map(|status| (status.code(), status.signal())) {
            Ok((Some(OUT_OF_MEMORY), _)) => {
                format!("its process ran out of its {} MiB, which --python-memory sets", self.memory >> 20)
            }
            Ok((Some(code), _)) => format!("its process ended with status {code}"),
            Ok((_, signal)) => format!("its process was killed by signal {}", signal.unwrap_or_default()),
            Err(error) => format!("its process is lost: {error}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

impl Transport for Process {
    fn call(&mut self, calls: &[Vec<Value>]) -> Result<Vec<Answer>, Failure> {
        let request = self.tag.write_calls(calls).map_err(|error| Failure::Rejected(error.to_string()))?;
        let reply = self.exchange(request)?;
        if reply == b"null\n" {
            return Err(Failure::Rejected("Python cannot hold one of its arguments".into()));
        }
        let answers = self.tag.read_answers(&reply).filter(|answers| answers.len() == calls.len());
        answers.ok_or_else(|| Failure::Died("its process sent a damaged reply".into()))
    }
}
