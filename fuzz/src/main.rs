//! Runs libFuzzer on one of Rillway's readers, and looks for panics, hangs and runaway memory.
//!
//! libFuzzer picks an input from its corpus, has it changed, and keeps the result if that reaches new code.
//! The change passes through a hook here, which now and then puts a generated input in its place.
//!
//! `scripts/fuzz` builds this with coverage counters. Without them, as in the tests, libFuzzer keeps nothing:
//! each round starts from a generated input, and damages that up to `-mutate_depth` times.

mod meter;
mod readers;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use rillway_fuzz::{invent, samples};

use crate::readers::{READERS, Reader};

const USAGE: &str = "usage: rillway-fuzz --list | --reader=NAME [--folder=DIR] [libFuzzer's flags] [inputs to replay]";
/// As the threads of a worker have.
const STACK_BYTES: usize = 2 << 20;
const SEEDS: u64 = 100;

static ACCEPTED: AtomicU64 = AtomicU64::new(0);
static REFUSED: AtomicU64 = AtomicU64::new(0);

thread_local!(static READER: OnceCell<Box<dyn Reader>> = const { OnceCell::new() });

fn with_reader<T>(work: impl FnOnce(&dyn Reader) -> T) -> T {
    READER.with(|reader| work(&**reader.get().expect("it is set before libFuzzer starts")))
}

fuzz_target!(|input: &[u8]| {
    let outcome = with_reader(|reader| meter::within_limits(|| reader.read(input)));
    (if outcome.is_ok() { &ACCEPTED } else { &REFUSED }).fetch_add(1, Relaxed);
});

fuzz_mutator!(|buffer: &mut [u8], length: usize, longest: usize, seed: u32| {
    let (mut input, mut random) = (buffer[..length].to_vec(), Rng::with_seed(seed.into()));
    // For an empty corpus, libFuzzer gives one byte.
    with_reader(|reader| match length <= 1 || random.u8(..16) == 0 {
        true => input = reader.generate(&mut random),
        false => reader.damage(&mut input, &mut random),
    });
    input.truncate(longest);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});

type Target = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *mut *mut c_char, target: Target) -> c_int;
    /// What `fuzz_target!` defines.
    fn LLVMFuzzerTestOneInput(input: *const u8, length: usize) -> c_int;
}

fn main() -> Result<()> {
    // libFuzzer looks for hangs on an alarm, which it heeds only on the thread that fuzzes.
    mask_alarm(libc::SIG_BLOCK);
    let fuzzing = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| fuzz(std::env::args().collect()))?;
    fuzzing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// libFuzzer passes over arguments with two dashes, and hands them on to the processes that it starts.
fn fuzz(mut arguments: Vec<String>) -> Result<()> {
    let flag = |name| arguments.iter().find_map(|argument| argument.strip_prefix(name));
    if flag("--list").is_some() {
        println!("{}", READERS.map(|(name, _)| name).join(" "));
        return Ok(());
    }
    let name = flag("--reader=").context(USAGE)?;
    let Some((_, make)) = READERS.iter().find(|(known, _)| *known == name) else {
        bail!("there is no reader `{name}`; the readers are {}", READERS.map(|(name, _)| name).join(", "));
    };
    let (reader, folder) = (make()?, format!("{}/{name}", flag("--folder=").unwrap_or("target/fuzz")));
    prepare(&*reader, Path::new(&folder)).with_context(|| format!("cannot write to {folder}"))?;
    READER.with(|cell| _ = cell.set(reader));

    if arguments[1..].iter().all(|argument| argument.starts_with('-')) {
        arguments.push(format!("{folder}/corpus"));
    }
    // To shrink an input, libFuzzer insists on setting the length itself.
    let is_shrinking = arguments.iter().any(|argument| argument.starts_with("-minimize_crash"));
    let longest = if is_shrinking { 0 } else { samples::MAX_BYTES };
    let defaults = [
        format!("-max_len={longest}"),
        format!("-timeout={}", meter::HANG.as_secs()),
        format!("-dict={folder}/dictionary"),
        format!("-artifact_prefix={folder}/"),
    ];
    arguments.splice(1..1, defaults);
    std::process::exit(run_libfuzzer(arguments)?)
}

/// Writes the dictionary, and the seeds if there is no corpus yet.
fn prepare(reader: &dyn Reader, folder: &Path) -> std::io::Result<()> {
    let (corpus, dictionary) = (folder.join("corpus"), folder.join("dictionary"));
    if !corpus.exists() {
        fs::create_dir_all(&corpus)?;
        for seed in 0..SEEDS {
            fs::write(corpus.join(format!("seed-{seed}")), reader.generate(&mut Rng::with_seed(seed)))?;
        }
    }
    let escaped = |word: &Vec<u8>| word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let words = BTreeSet::from_iter(reader.words().into_iter().filter(|word| !word.is_empty()));
    let lines: String = words.iter().map(|word| format!("\"{}\"\n", escaped(word))).collect();
    // Under `-fork`, other processes are reading it.
    if fs::read_to_string(&dictionary).is_ok_and(|known| known == lines) {
        Ok(())
    } else {
        fs::write(dictionary, lines)
    }
}

fn run_libfuzzer(arguments: Vec<String>) -> Result<c_int> {
    extern "C" fn report() {
        println!("{} accepted, {} refused", ACCEPTED.load(Relaxed), REFUSED.load(Relaxed));
    }
    let pointers = arguments.into_iter().map(|argument| Ok(CString::new(argument)?.into_raw()));
    let mut pointers = pointers.collect::<Result<Vec<_>>>()?;
    // After a stack overflow, libFuzzer saves the input from a signal handler. Rust's stack for those is too small.
    let spare = vec![0u8; 256 << 10].leak();
    let spare = libc::stack_t { ss_sp: spare.as_mut_ptr().cast(), ss_flags: 0, ss_size: spare.len() };
    mask_alarm(libc::SIG_UNBLOCK);
    // SAFETY: the stack and the arguments are never freed, and the count is that of the arguments.
    unsafe {
        libc::sigaltstack(&spare, std::ptr::null_mut());
        libc::atexit(report);
        Ok(LLVMFuzzerRunDriver(&mut (pointers.len() as c_int), &mut pointers.as_mut_ptr(), LLVMFuzzerTestOneInput))
    }
}

fn mask_alarm(how: c_int) {
    // SAFETY: the set is plain data, which is emptied before it is used.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGALRM);
        libc::pthread_sigmask(how, &signals, std::ptr::null_mut());
    }
}
