//! Child processes, and what Linux says they have used.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};

const LOG_LINES_SHOWN: usize = 20;

/// Killed when dropped, or when the thread that started it ends.
pub struct Process {
    pub role: &'static str,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(role: &'static str, command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{role}.log"));
        fs::create_dir_all(folder)?;
        let file = File::create(&log)?;
        // An interrupted benchmark drops nothing, and a frozen process would ignore the interrupt.
        // SAFETY: between fork and exec, this makes one system call and allocates nothing.
        unsafe {
            command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            })
        };
        let child = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { role, child: child.with_context(|| format!("cannot start {command:?}"))?, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The ids of its children. That takes a look at every process.
    pub fn children(&self) -> Vec<u32> {
        let all = fs::read_dir("/proc").into_iter().flatten().flatten();
        let is_child =
            |pid: &u32| read_proc(*pid, "status").is_ok_and(|it| it.contains(&format!("\nPPid:\t{}\n", self.pid())));
        all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_child).collect()
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn check_alive(&mut self) -> Result<()> {
        match self.status()? {
            Some(status) => bail!("the {} ended early ({status})", self.role),
            None => Ok(()),
        }
    }

    pub fn signal(&mut self, signal: libc::c_int) -> Result<()> {
        self.check_alive()?;
        // SAFETY: no memory is involved, and a child keeps its id until it has been waited for.
        let outcome = unsafe { libc::kill(self.pid() as libc::pid_t, signal) };
        ensure!(outcome == 0, "cannot signal the {}: {}", self.role, io::Error::last_os_error());
        Ok(())
    }

    /// Fails if it has ended badly.
    pub fn has_finished(&mut self) -> Result<bool> {
        match self.status()? {
            Some(status) if !status.success() => bail!("the {} failed ({status})", self.role),
            status => Ok(status.is_some()),
        }
    }

    pub fn tell(&mut self, line: &str) -> Result<()> {
        let input = self.child.stdin.as_mut().context("its standard input is closed")?;
        writeln!(input, "{line}").with_context(|| format!("cannot write to the {}", self.role))
    }

    pub fn has_logged(&self, line: &str) -> bool {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).lines().any(|logged| logged == line)
    }

    pub fn log_tail(&self) -> String {
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        format!(
            "--- the {}'s log ends:\n{}\n",
            self.role,
            lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// User and system time, of all threads living and dead.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(read, "cannot read the CPU time of process {pid}");
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

/// User and system time of the living threads whose names begin with one of `names`.
pub fn cpu_seconds_of_threads(pid: u32, names: &[&str]) -> Result<f64> {
    let mut nanoseconds = 0;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = thread?.path();
        // A thread may have ended since it was listed.
        let name = fs::read_to_string(thread.join("comm")).unwrap_or_default();
        if names.iter().any(|wanted| name.starts_with(wanted)) {
            let times = fs::read_to_string(thread.join("schedstat")).context("/proc gives no time for a thread")?;
            nanoseconds += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
    }
    Ok(nanoseconds as f64 / 1e9)
}

/// Since the process started.
pub fn peak_rss_bytes(pid: u32) -> Result<u64> {
    let status = read_proc(pid, "status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(kibibytes.context("/proc gives no peak memory")?.parse::<u64>()? << 10)
}

fn read_proc(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}; the benchmark needs Linux"))
}
