//! Measures what reading one input costs, and notices its panics, even those that are caught.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Beyond these the process ends, since the reader may never come back.
const FATAL_BYTES: isize = 1 << 30;
const FATAL_TIME: Duration = Duration::from_secs(60);

static INPUTS_BEGUN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Both count from the start of the input in hand.
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static MEASURING: Cell<bool> = const { Cell::new(false) };
    static PANIC: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

pub struct Panic {
    pub place: String,
    pub message: String,
}

pub struct Measured<T> {
    pub outcome: Result<T, Panic>,
    pub peak_bytes: usize,
    pub time: Duration,
}

pub fn measure<T>(work: impl FnOnce() -> T) -> Measured<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(note_panics);
    INPUTS_BEGUN.fetch_add(1, Relaxed);
    let began = thread_time();
    LIVE.set(0);
    PEAK.set(0);
    MEASURING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    MEASURING.set(false);
    let outcome = PANIC.take().map_or_else(|| Ok(outcome.expect("the hook sees every panic")), Err);
    Measured { outcome, peak_bytes: PEAK.get() as usize, time: thread_time() - began }
}

fn note_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !MEASURING.get() {
            return usual(info);
        }
        let place = info.location().map_or_else(String::new, ToString::to_string);
        let message = info.payload_as_str().unwrap_or_default().chars().take(300).collect();
        PANIC.with_borrow_mut(|first| _ = first.get_or_insert(Panic { place, message }));
    }));
}

/// Processor time, which a busy machine does not stretch.
pub fn thread_time() -> Duration {
    clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn clock(id: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(id, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn end_on_hang() {
    std::thread::spawn(|| {
        let mut last = (0, Duration::ZERO);
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let now = (INPUTS_BEGUN.load(Relaxed), clock(libc::CLOCK_PROCESS_CPUTIME_ID));
            if now.0 != last.0 {
                last = now;
            } else if now.1 - last.1 > FATAL_TIME {
                eprintln!("one input has taken more than {FATAL_TIME:?}");
                std::process::exit(1);
            }
        }
    });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Says whether the reader may have that much more.
fn grow(bytes: isize) -> bool {
    if MEASURING.get() {
        LIVE.set(LIVE.get().saturating_add(bytes));
        PEAK.set(PEAK.get().max(LIVE.get()));
    }
    !MEASURING.get() || LIVE.get() <= FATAL_BYTES
}

// SAFETY: each call goes to the system's allocator as it is, or fails as allocators may.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        if grow(layout.size() as isize) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !grow(size as isize - layout.size() as isize) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        grow(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}
