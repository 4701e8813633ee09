//! Moves an operator's clock by marks and by silence, and bounds what that releases at once.

use rillway_state::{Cell, Space, Timers};

use super::mark::Silence;
use super::{Context, END_OF_TIME, Failure, Mark, Operator};

/// How many timers of each store fire between two looks at the memory that they took.
const PAGE: usize = 64;

/// Brings the operator's time to the mark, and holds the mark back for what it may still emit.
pub(super) fn keep_time(operator: &mut dyn Operator, mark: Mark, cx: &mut Context<'_>) -> Result<Mark, Failure> {
    let holds_any = |cx: &mut Context<'_>| Timers(Space::Pending).first(cx.store()).map(|first| first.is_some());
    let (node, mut goal) = (cx.node, Some(cx.store().cell(Cell::UNFINISHED)).filter(|time| *time >= 0));
    let reach = if node.marked { node.step.reaches_back } else { 0 };
    if mark != Mark::Ended {
        let silence = mark.silence().filter(|silence| node.closes_in_silence && silence.newest >= 0);
        let by_silence = silence.zip(node.step.closes_within).map(|(it, span)| it.limit.min(it.newest + span + reach));
        if let Some(time) = by_silence.max(node.marked.then(|| mark.time()))
            && time > cx.store().cell(Cell::CLOCK)
        {
            cx.store().set_cell(Cell::CLOCK, time);
            goal = goal.max(Some(time - reach));
        }
    } else if node.step.holds_back.is_some() && holds_any(cx)? {
        // Only what is pending is worth the end of time: rows stay for queries, and for joins.
        goal = Some(END_OF_TIME);
    }
    if let Some(now) = goal
        && !advance_within_budget(operator, now, cx)?
    {
        // What is left may be of any age, so those after it must neither move on nor take it for idle.
        return Ok(Mark::Active(0));
    }
    let Some(delay) = node.step.holds_back else { return Ok(mark) };
    let own_clock =
        if !node.marked && node.marks_wanted && holds_any(cx)? { cx.store().cell(Cell::CLOCK) } else { i64::MAX };
    let held_back = |time: i64| (time - delay - reach).max(-1);
    Ok(match mark.map(|time| held_back(time.min(own_clock))) {
        Mark::Silent(time, silence) => Mark::Silent(time, Silence { limit: held_back(silence.limit), ..silence }),
        mark => mark,
    })
}

/// Says whether it got there. If not, the task commits, and goes on before it reads any more input.
fn advance_within_budget(operator: &mut dyn Operator, now: i64, cx: &mut Context<'_>) -> Result<bool, Failure> {
    let stores = &cx.node.step.stores;
    let written = |cx: &mut Context<'_>| stores.iter().map(|id| cx.store_by_id(*id).uncommitted_bytes()).sum::<usize>();
    let finished = loop {
        let (written_before, emitted_before) = (written(cx), cx.out.len());
        stores.iter().for_each(|id| cx.store_by_id(*id).begin_timer_page(PAGE));
        operator.advance(now, cx)?;
        let full_pages = stores.iter().filter(|id| cx.store_by_id(**id).end_timer_page()).count();
        let emitted: usize = cx.out[emitted_before..].iter().map(|item| item.footprint()).sum();
        cx.ledger.released_bytes += written(cx) - written_before + emitted;
        if full_pages == 0 || cx.ledger.released_bytes >= cx.ledger.release_budget {
            break full_pages == 0;
        }
    };
    cx.store().set_cell(Cell::UNFINISHED, if finished { -1 } else { now });
    cx.ledger.has_backlog |= !finished;
    Ok(finished)
}
