use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

const INLINE_BYTES: usize = 46;

/// An encoded key. Short ones need no allocation.
///
/// Keys are built, copied and compared several times for each record. A `SmallVec` does that through calls to `memmove`
/// and `memcmp`, where a whole array that is padded with zeros takes a few instructions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyBytes(Bytes);

/// A key is inline whenever it fits, so equal keys have equal fields.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Bytes {
    Inline { length: u8, padded: [u8; INLINE_BYTES] },
    Long(Vec<u8>),
}

impl KeyBytes {
    #[inline]
    pub fn new() -> Self {
        Self(Bytes::Inline { length: 0, padded: [0; _] })
    }

    #[inline]
    pub fn from_slice(bytes: &[u8]) -> Self {
        let mut key = Self::new();
        key.extend_from_slice(bytes);
        key
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.extend_from_slice(&[byte]);
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.extend_from_parts([bytes]);
    }

    #[inline(always)]
    pub fn extend_from_parts<'a>(&mut self, parts: impl IntoIterator<Item = &'a [u8], IntoIter: Clone>) {
        let parts = parts.into_iter();
        let added: usize = parts.clone().map(<[u8]>::len).sum();
        match &mut self.0 {
            Bytes::Inline { length, padded } if usize::from(*length) + added <= INLINE_BYTES => {
                let mut end = usize::from(*length);
                for part in parts {
                    padded[end..][..part.len()].copy_from_slice(part);
                    end += part.len();
                }
                *length = end as u8;
            }
            _ => {
                let long = self.spill(added);
                parts.for_each(|part| long.extend_from_slice(part));
            }
        }
    }

    #[inline(never)]
    fn spill(&mut self, added: usize) -> &mut Vec<u8> {
        if let Bytes::Inline { .. } = self.0 {
            let mut long = Vec::with_capacity(self.len() + added);
            long.extend_from_slice(self);
            self.0 = Bytes::Long(long);
        }
        let Bytes::Long(long) = &mut self.0 else { unreachable!("it has just been moved there") };
        long
    }
}

impl Default for KeyBytes {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

/// The order of the bytes.
impl Ord for KeyBytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Bytes::Inline { length, padded }, Bytes::Inline { length: other_length, padded: other_padded }) =
            (&self.0, &other.0)
        else {
            return self[..].cmp(&other[..]);
        };
        // The last word overlaps the one before it.
        for at in [0, 8, 16, 24, 32, INLINE_BYTES - 8] {
            let [own, theirs] =
                [padded, other_padded].map(|it| u64::from_be_bytes(*it[at..].first_chunk().expect("it has a word")));
            if own != theirs {
                return own.cmp(&theirs);
            }
        }
        length.cmp(other_length)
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
        match &self.0 {
            Bytes::Inline { length, padded } => &padded[..usize::from(*length)],
            Bytes::Long(long) => long,
        }
    }
}

impl DerefMut for KeyBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Bytes::Inline { length, padded } => &mut padded[..usize::from(*length)],
            Bytes::Long(long) => long,
        }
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
        let mut key = Self::new();
        bytes.into_iter().for_each(|byte| key.push(byte));
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes() {
        let with = |length, at, byte| (0..length).map(|index| if index == at { byte } else { 7 }).collect::<KeyBytes>();
        let keys: Vec<_> = [0, 1, 7, 8, 9, 32, 39, 40, 45, 46, 47, 48]
            .into_iter()
            .flat_map(|length| (0..=length).flat_map(move |at| [0, 200].map(|byte| with(length, at, byte))))
            .collect();
        for (a, b) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
            assert_eq!((a.cmp(b), a == b), (a[..].cmp(&b[..]), a[..] == b[..]), "{a:?} {b:?}");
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
