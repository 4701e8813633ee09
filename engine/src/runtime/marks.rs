//! The marks of a repartition topic's writers, on their way from the [progress topic](super::progress_topic) to a task.

use std::collections::VecDeque;
use std::rc::Rc;

use rillway_record::{Offset, Partition};

use super::Watermark;

/// How many sets of marks wait for an input that is behind. Beyond that every other one is dropped, so its time moves
/// in longer steps.
const MAX_PENDING: usize = 64;

/// The marks of all the tasks that write one topic, at one moment. All its readers on a thread share them.
pub(super) struct Marks {
    pub all: Watermark,
    /// The tasks that are furthest behind, and furthest ahead.
    pub slowest: Option<Partition>,
    pub newest: Option<Partition>,
    /// Each task's own mark, if the topic is merged in order.
    pub each: Vec<Watermark>,
}

impl Marks {
    pub fn of(marks: impl Iterator<Item = Watermark> + Clone, keeps_each: bool) -> Self {
        let numbered = || marks.clone().zip((0..).map(Partition));
        Self {
            all: marks.clone().fold(Watermark::ENDED, Watermark::and),
            slowest: numbered().min_by_key(|(mark, _)| mark.closing).map(|(_, task)| task),
            newest: numbered().max_by_key(|(mark, _)| mark.newest).map(|(_, task)| task),
            each: if keeps_each { marks.collect() } else { Vec::new() },
        }
    }
}

/// Holds marks back until an input has read all that their tasks had sent to it before.
pub(super) struct MarkQueue {
    /// The topic's index among those with marks.
    pub topic: usize,
    pub current: Option<Rc<Marks>>,
    /// Each with the offset from which it holds.
    pending: VecDeque<(Offset, Rc<Marks>)>,
}

impl MarkQueue {
    pub fn new(topic: usize) -> Self {
        Self { topic, current: None, pending: VecDeque::new() }
    }

    pub fn offer(&mut self, from: Offset, marks: &Rc<Marks>) {
        let last = self.pending.back().map(|(_, last)| last).or(self.current.as_ref());
        if last.is_some_and(|last| Rc::ptr_eq(last, marks)) {
            return;
        }
        self.pending.pop_back_if(|(known, _)| *known >= from);
        if self.pending.len() == MAX_PENDING {
            let mut turns = [true, false].into_iter().cycle();
            self.pending.retain(|_| turns.next() == Some(true));
        }
        self.pending.push_back((from, marks.clone()));
    }

    /// Moves on to the marks that hold at `offset`, and gives them if they are new.
    #[inline]
    pub fn advance(&mut self, offset: Offset) -> Option<&Marks> {
        let (_, due) = std::iter::from_fn(|| self.pending.pop_front_if(|(from, _)| *from <= offset)).last()?;
        Some(self.current.insert(due))
    }
}
