use rillway_state::Row;

use super::JoinType;
use super::joined::Joined;
use crate::linker::Linker;
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

#[derive(Clone)]
pub(crate) struct TableTableJoin(Joined, JoinWatch);

impl TableTableJoin {
    pub fn new(planned: &rillway_plan::Joined, link: &mut Linker<'_>) -> Self {
        Self(Joined::new(planned, link), link.watches.join())
    }
}

impl Operator for TableTableJoin {
    fn process(
        &mut self,
        Change { mut record, old, superseded, .. }: Change,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        if superseded {
            return cx.drop_record("superseded");
        }
        if !self.0.admits(&record, record.value.is_null(), cx) {
            return Ok(());
        }
        let is_left = cx.port() == 0;
        let other = cx.look_up(usize::from(is_left), &record.key, None)?;
        self.1.observe(cx.port(), &record.key, other.is_some());
        let own = record.value.clone();
        let (left, right) = if is_left { (&own, value_of(other.as_ref())) } else { (value_of(other.as_ref()), &own) };
        let (present, needs_other) = match self.0.join.kind {
            JoinType::Inner => (!left.is_null() && !right.is_null(), true),
            JoinType::Left => (!left.is_null(), !is_left),
            JoinType::Outer => (!left.is_null() || !right.is_null(), false),
        };
        // An earlier result outlives the other row if that has expired silently, or if one record
        // changes both sides. Only an inner join then has no later change that deletes it.
        if needs_other && other.is_none() && !(self.0.join.kind == JoinType::Inner && own.is_null()) {
            return Ok(());
        }
        let quiet = other.is_none() && (needs_other || old.is_none());
        record.timestamp = record.timestamp.max(other.as_ref().map_or(0, |Row { timestamp, .. }| *timestamp));
        self.0.update(record, present.then_some((left, right)), quiet, cx)
    }

    fn reads_own_row(&self, _cx: &Context<'_>) -> bool {
        true
    }

    fn may_pause(&self) -> bool {
        self.0.may_pause()
    }

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.0.evict(cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        (0..2).for_each(|side| cx.sample(&self.1, side));
        self.0.expire_settled(&[0, 1], cx)
    }
}
