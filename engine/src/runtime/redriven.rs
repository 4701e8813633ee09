//! How far a task has come in a redrive. It commits this with its offsets, so each letter is fed once.

use rillway_record::{Offset, Partition};

use super::progress::word;

const WORD: &str = "redriven=";

/// A letter's partition and offset, and the index of one of its retries. Tasks go through them in this order.
pub type LetterPlace = (Partition, Offset, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Redriven {
    /// The application's redrives are numbered from 1.
    pub number: u32,
    /// Records that were fed to their steps, new letters that came of them, and letters that cannot be fed.
    pub fed: u64,
    pub failed: u64,
    pub left: u64,
    /// The first retry that is not done, or `None` once all are.
    pub next: Option<LetterPlace>,
}

impl Redriven {
    pub(super) fn start(number: u32) -> Self {
        Self { number, fed: 0, failed: 0, left: 0, next: Some((Partition(0), Offset(0), 0)) }
    }

    pub(super) fn to_word(self) -> String {
        let Self { number, fed, failed, left, next } = self;
        let next = next.map(|(partition, offset, retry)| format!(":{partition}:{offset}:{retry}"));
        format!(" {WORD}{number}:{fed}:{failed}:{left}{}", next.unwrap_or_default())
    }

    pub fn read(metadata: &str) -> Option<Self> {
        let numbers: Vec<u64> = word(metadata, WORD)?.split(':').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let (&[number, fed, failed, left], rest) = numbers.split_first_chunk()?;
        let next = rest
            .as_array()
            .map(|&[partition, offset, retry]| (Partition(partition as u32), Offset(offset as i64), retry as u32));
        Some(Self { number: number as u32, fed, failed, left, next })
    }
}
