//! Runs a filter or a map over a node's waiting records where they lie. There is nothing to undo, so no record is moved,
//! tagged anew or put under a savepoint.

use std::mem;

use rillway_expr::take_recovered;
use rillway_record::{DataError, Record};

use super::Context;
use super::piece::NodeProgress;
use crate::func::guarded;

/// Changes a record, and says whether it goes on. After an error the record must be as it was.
pub(crate) type Rewrite = dyn Fn(&mut Record, &Context<'_>) -> Result<bool, DataError> + Send + Sync;

/// The port of a record that does not go on.
const DROPPED: u16 = u16::MAX;

impl Context<'_> {
    /// Does all of a node's work until its piece is full, and gives how many records it took.
    pub(super) fn rewrite(&mut self, rewrite: &Rewrite, progress: &mut NodeProgress) -> usize {
        let (mut taken, mut drops, room) = (0, false, self.full_at - self.traffic());
        for item in &mut progress.waiting {
            (self.tag.position.index, self.tag.released) = (item.tag.position.index, item.tag.released);
            let passes = guarded(|| rewrite(&mut item.change.record, self)).unwrap_or_else(|cause| {
                self.tag = item.tag.clone();
                self.fail(&item.change.record, false, cause);
                self.note_undone(Some(&item.change.record));
                false
            });
            if let Some(cause) = take_recovered() {
                self.tag = item.tag.clone();
                self.report(None, cause);
            }
            if !self.node.old_rows_wanted {
                item.change.old = None;
            }
            item.tag.port = if passes { 0 } else { DROPPED };
            self.emitted_bytes += item.footprint();
            (taken, drops) = (taken + 1, drops || !passes);
            if self.emitted_bytes > room || self.deadline.has_passed() {
                break;
            }
        }
        if taken == progress.waiting.len() {
            self.out = mem::take(&mut progress.waiting).into();
        } else {
            progress.pause(progress.waiting[taken - 1].tag.position.copy());
            self.out = progress.waiting.drain(..taken).collect();
        }
        if drops {
            self.out.retain(|item| item.tag.port != DROPPED);
        }
        taken
    }
}
