use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

/// An encoded key. Short ones need no allocation.
///
/// Keys are built and copied several times for each record, and a bare `SmallVec` clones byte by
/// byte and appends through two calls to `memmove`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct KeyBytes(SmallVec<[u8; 40]>);

impl KeyBytes {
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn from_slice(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.0.push(byte);
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let length = self.0.len();
        if self.0.capacity() - length < bytes.len() {
            self.0.reserve(bytes.len());
        }
        // SAFETY: there is room for the bytes, and they are written before the length covers them.
        unsafe {
            self.0.as_mut_ptr().add(length).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.0.set_len(length + bytes.len());
        }
    }
}

impl Clone for KeyBytes {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_slice(self)
    }
}

/// The order of the bytes. Keys are short, so a call to `memcmp` would cost more than the comparison.
impl Ord for KeyBytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (mut own, mut theirs) = (&self[..], &other[..]);
        while let (Some((a, own_rest)), Some((b, their_rest))) = (own.split_first_chunk(), theirs.split_first_chunk()) {
            if a != b {
                return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
            }
            (own, theirs) = (own_rest, their_rest);
        }
        own.iter().cmp(theirs)
    }
}

impl PartialOrd for KeyBytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for KeyBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for KeyBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for KeyBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for KeyBytes {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for KeyBytes {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl From<&[u8]> for KeyBytes {
    fn from(bytes: &[u8]) -> Self {
        Self::from_slice(bytes)
    }
}

impl FromIterator<u8> for KeyBytes {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        Self(bytes.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes() {
        let with = |length, at, byte| (0..length).map(|index| if index == at { byte } else { 7 }).collect::<KeyBytes>();
        let keys: Vec<_> = (0..20)
            .flat_map(|length| (0..=length).flat_map(move |at| [0, 200].map(|byte| with(length, at, byte))))
            .collect();
        for (a, b) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
            assert_eq!(a.cmp(b), a[..].cmp(&b[..]), "{a:?} {b:?}");
        }
    }

    #[test]
    fn it_grows_as_a_vector_does_from_every_length() {
        let bytes: Vec<u8> = (0..200).collect();
        for (first, second) in (0..100).flat_map(|first| (0..100).map(move |second| (first, second))) {
            let mut key = KeyBytes::from_slice(&bytes[..first]);
            key.extend_from_slice(&bytes[first..first + second]);
            assert_eq!(key.clone()[..], bytes[..first + second]);
        }
    }
}
