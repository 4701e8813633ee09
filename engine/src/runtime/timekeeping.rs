//! Moves an operator's clock by watermarks and by silence.
//!
//! One mark may close very many windows. So timers fire a page at a time until the commit's memory or the piece's time is used up, and the
//! rest is a *backlog*, which further commits work off before any more input is read.

use rillway_state::{Cell, Space, Timers};

use super::watermark::Silence;
use super::{Context, END_OF_TIME, Failure, Intake, Operator, Watermark};

/// Brings the operator's time to the mark, and holds the mark back for what it may still emit.
pub(super) fn advance_to_mark(
    operator: &mut dyn Operator,
    mark: Watermark,
    cx: &mut Context<'_>,
) -> Result<Watermark, Failure> {
    let holds_any = |cx: &mut Context<'_>| Timers(Space::Pending).first(cx.store()).map(|first| first.is_some());
    let (node, mut goal) = (cx.node, Some(cx.store().cell(Cell::UNFINISHED)).filter(|time| *time >= 0));
    let reach = if node.follows_marks { node.step.reaches_back } else { 0 };
    // Timers keep their places among the task's other inputs, even those that have no say in the mark.
    let limit = Some(cx.batch.frontier.time).filter(|time| node.ticks && *time < END_OF_TIME);
    let mut mark = match limit.map(|time| (time - node.delay).max(-1)) {
        Some(limit) if mark.has_ended() => Watermark { frontier: cx.batch.frontier, ..Watermark::at(limit) },
        Some(limit) => Watermark { closing: mark.closing.min(limit), keeping: mark.keeping.min(limit), ..mark },
        None => mark,
    };
    if !mark.has_ended() {
        let silence = mark.silence().filter(|silence| node.closes_in_silence && silence.newest >= 0);
        let by_silence = silence.zip(node.step.closes_within).map(|(it, span)| it.limit.min(it.newest + span + reach));
        let by_marks = if node.results_wait { mark.time() } else { mark.retention_time() };
        let has_peers_ahead = node.follows_peers && by_marks > cx.batch.stream_time;
        if let Some(time) = by_silence.max((node.follows_marks || has_peers_ahead).then_some(by_marks))
            && time > cx.store().cell(Cell::CLOCK)
        {
            cx.store().set_cell(Cell::CLOCK, time);
            goal = goal.max(Some(time - reach));
        } else if node.ticks {
            // Its timers have fired already, but only now is it known which state may go.
            goal = goal.max(Some(cx.store().cell(Cell::CLOCK) - reach));
        }
    } else if node.step.holds_back.is_some() && holds_any(cx)? {
        // Only what is pending is worth the end of time: rows stay for queries, and for joins.
        goal = Some(END_OF_TIME);
    } else if node.step.retracts_in_time && mark.newest > cx.store().cell(Cell::CLOCK) {
        goal = Some(cx.store().advance(Cell::CLOCK, mark.newest));
    }
    if let Some(now) = goal
        && !advance_within_budget(operator, now, cx)?
    {
        // What is left may be of any age, so those after it must not move on.
        return Ok(Watermark::at(0));
    }
    let Some(delay) = node.step.holds_back else { return Ok(mark) };
    // A draining application reads no more input, so those after it must not wait for what is pending.
    if node.ticks
        && cx.batch.intake != Intake::Draining
        && let Some(first) = Timers(Space::Pending).first(cx.store())?
    {
        mark.frontier.time = mark.frontier.time.min(node.due_time(first.time));
    }
    let own_clock = if !node.follows_marks && node.marks_wanted && holds_any(cx)? {
        cx.store().cell(Cell::CLOCK)
    } else {
        i64::MAX
    };
    let held_back = |time: i64| (time - delay - reach).max(-1);
    let silence = mark.silence.map(|silence| Silence { limit: held_back(silence.limit), ..silence });
    Ok(Watermark { silence, ..mark.map(|time| held_back(time.min(own_clock))) })
}

/// Advances the operator to `now` as far as the commit has room, and says whether it got there.
fn advance_within_budget(operator: &mut dyn Operator, now: i64, cx: &mut Context<'_>) -> Result<bool, Failure> {
    let stores = &cx.node.step.stores;
    let written = |cx: &mut Context<'_>| stores.iter().map(|id| cx.store_by_id(*id).uncommitted_bytes()).sum::<usize>();
    let finished = loop {
        let bytes_before = written(cx) + cx.emitted_bytes;
        let has_more = cx.fire_page(|cx| operator.advance(now, cx))?;
        cx.state.released_bytes += written(cx) + cx.emitted_bytes - bytes_before;
        if !has_more || cx.state.released_bytes >= cx.state.release_budget || cx.deadline.has_passed() {
            break !has_more;
        }
    };
    cx.store().set_cell(Cell::UNFINISHED, if finished { -1 } else { now });
    cx.state.has_backlog |= !finished;
    Ok(finished)
}
