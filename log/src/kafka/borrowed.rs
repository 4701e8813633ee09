//! Reads the strings and arrays that librdkafka owns.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// # Safety
/// `pointer` is null, or a C string that lives for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { "".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}

/// # Safety
/// `pointer` is null, or points to `length` items that live for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}

/// Calls one of the getters that return an array and write its length.
///
/// # Safety
/// `getter` accepts `owner`, which lives for `'a`.
pub unsafe fn array<'a, O, T>(
    getter: unsafe extern "C" fn(*const O, *mut usize) -> *mut *const T,
    owner: *const O,
) -> &'a [*const T] {
    let mut length = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let items = getter(owner, &mut length);
        slice(items, length).unwrap_or_default()
    }
}
