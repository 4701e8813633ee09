//! Limits what reading one input may cost. libFuzzer's own limits are coarser: it goes by the wall
//! clock, and without a sanitizer it only samples the whole process's memory once a second.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

const MAX_BYTES: isize = 384 << 20;
/// Of processor time, which a busy machine does not stretch. Rillway's crates are not optimized here.
const MAX_TIME: Duration = Duration::from_secs(15);
/// After this long libFuzzer ends the process, since the reader may never come back.
pub const HANG: Duration = Duration::from_secs(120);

thread_local! {
    /// How many more bytes the input in hand may take. Absent between inputs.
    static ALLOWANCE: Cell<Option<isize>> = const { Cell::new(None) };
}

/// Beyond a limit it panics or aborts, and libFuzzer saves the input.
pub fn within_limits<T>(work: impl FnOnce() -> T) -> T {
    within(MAX_BYTES, MAX_TIME, work)
}

fn within<T>(bytes: isize, time: Duration, work: impl FnOnce() -> T) -> T {
    let began = thread_time();
    ALLOWANCE.set(Some(bytes));
    let outcome = work();
    let (left, taken) = (ALLOWANCE.take(), thread_time() - began);
    assert!(left.is_some(), "the input took more than {bytes} bytes");
    assert!(taken <= time, "the input took {taken:?}, and the limit is {time:?}");
    outcome
}

fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Says whether the reader may have that much more. A refusal ends the allowance, so it shows even if it is handled.
fn grow(bytes: isize) -> bool {
    let Some(allowance) = ALLOWANCE.get() else { return true };
    ALLOWANCE.set((bytes <= allowance).then(|| allowance - bytes));
    bytes <= allowance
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

#[cfg(test)]
mod tests {
    use super::*;

    fn reserve(bytes: usize) -> bool {
        std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(bytes).is_ok()
    }

    #[test]
    fn memory_that_is_freed_can_be_taken_again() {
        assert!(within(1000, MAX_TIME, || (0..10).all(|_| reserve(900))));
    }

    #[test]
    #[should_panic = "more than 1000 bytes"]
    fn too_much_memory_is_a_finding() {
        within(1000, MAX_TIME, || reserve(1001));
    }

    #[test]
    #[should_panic = "the limit is 5ms"]
    fn too_much_time_is_a_finding() {
        within(1000, Duration::from_millis(5), || {
            let until = thread_time() + Duration::from_millis(6);
            while thread_time() < until {}
        });
    }
}
