//! A test's folder, and the processes that run in it.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::{DEADLINE, eventually, watchdog};

const SHOWN_LOG_LINES: usize = 40;

/// The working folder of a test's processes. It is kept if the test fails.
pub struct Sandbox {
    folder: TempDir,
    started: Cell<u32>,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("rillway-test-").tempdir().unwrap();
        ["logs", "tmp", "fault-points"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
        Self { folder, started: Cell::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Runs `rillway` to its end. Arguments are split at spaces; `@name` is a file in `examples/`.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    pub fn start(&self, arguments: &str) -> Process {
        self.start_with(rillway(), arguments)
    }

    /// As [`Self::start`], with another binary that has Rillway's command line.
    pub fn start_with(&self, mut command: Command, arguments: &str) -> Process {
        command.args(arguments.split_whitespace().map(|argument| match argument.split_once('@') {
            Some((before, name)) => format!("{before}{}", super::example(name)),
            None => argument.to_owned(),
        }));
        for name in ["RILLWAY_COORDINATOR", "RILLWAY_BROKERS", "RILLWAY_LOG", "RILLWAY_LOG_FORMAT"] {
            command.env_remove(name);
        }
        command.env("RILLWAY_FAULT_POINTS", self.path("fault-points"));
        self.spawn(arguments, command)
    }

    /// Starts a server, and waits until it says that it is ready.
    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Process {
        self.serve_with(rillway(), arguments)
    }

    #[track_caller]
    pub fn serve_with(&self, command: Command, arguments: &str) -> Process {
        let mut server = self.start_with(command, &format!("{arguments} --log-format json"));
        let look = || (server.child.try_wait().unwrap(), server.logged("is ready").is_some());
        let (ended, _) = eventually("the server is ready", look, |(ended, ready)| ended.is_some() || *ready);
        assert_eq!(ended, None, "`{arguments}` ended");
        server
    }

    pub fn spawn(&self, title: &str, mut command: Command) -> Process {
        let number = self.started.replace(self.started.get() + 1);
        let name = title.split_whitespace().next().unwrap_or_default();
        let [stdout, stderr] = ["out", "err"].map(|stream| self.path(&format!("logs/{number:04}-{name}.{stream}")));
        command.current_dir(self.folder.path()).env("TMPDIR", self.path("tmp")).stdin(Stdio::piped());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        end_with_this_thread(&mut command);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Process { title: title.to_owned(), child, stdout, stderr }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files and logs are kept in {}", self.folder.path().display());
        }
    }
}

fn rillway() -> Command {
    Command::new(std::env::var_os("RILLWAY_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rillway-under-test").into()))
}

/// Covers the case in which the tests are killed, and drop nothing.
fn end_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and touches no memory or lock of the parent's.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}

/// Dropping it kills it with SIGKILL.
pub struct Process {
    title: String,
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: i32) {
        assert_eq!(self.ended(), None, "`{}` has ended", self.title);
        // SAFETY: the child has not been waited for, so its number is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("standard input is taken once")
    }

    pub fn typing(mut self, text: &str) -> Self {
        self.stdin().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// The first JSON log line whose message contains `text`.
    pub fn logged(&self, text: &str) -> Option<Value> {
        let log = fs::read_to_string(&self.stderr).unwrap();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["message"].as_str().is_some_and(|message| message.contains(text)))
    }

    /// Sends `signal`, and waits for the end.
    #[track_caller]
    pub fn stop(self, signal: i32) -> Finished {
        // SAFETY: the child has not been waited for, so its number is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
        self.wait()
    }

    /// Closes standard input, and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        self.wait()
    }

    #[track_caller]
    fn wait(mut self) -> Finished {
        let started = Instant::now();
        watchdog::feed();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                let stderr = fs::read_to_string(&self.stderr).unwrap();
                return Finished { title: self.title.clone(), status, stdout: self.stdout(), stderr };
            }
            assert!(started.elapsed() < DEADLINE, "`{}` did not end", self.title);
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.stderr).unwrap_or_default();
            let lines: Vec<&str> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n");
            eprintln!("--- the log of `{}` ends:\n{last}", self.title);
        }
    }
}

pub struct Finished {
    title: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "`{}` ended with {}:\n{}{}", self.title, self.status, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        assert!(self.status.success(), "`{}` ended with {}:\n{}", self.title, self.status, self.stderr);
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// It failed with one message that has all of `parts`, and printed no result.
    #[track_caller]
    pub fn refused(&self, parts: &[&str]) {
        let Self { title, status, stdout, stderr } = self;
        assert!(matches!(status.code(), Some(1 | 2)), "`{title}` ended with {status}:\n{stdout}{stderr}");
        assert!(stdout.is_empty(), "`{title}` printed {stdout}");
        assert!(stderr.starts_with("error: ") && stderr.matches("error: ").count() == 1, "`{title}` said:\n{stderr}");
        assert!(parts.iter().all(|part| stderr.contains(part)), "`{title}` did not say {parts:?}:\n{stderr}");
    }
}
