use rillway_state::Row;

use super::joined::Joined;
use super::{Join, JoinType};
use crate::Mistake;
use crate::graph::{Builder, Carries, Grace, Keyed, Step, Table, Windows};
use crate::operators::merge::alike;
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

#[derive(Clone)]
struct TableTableJoin(Joined, JoinWatch);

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

    fn advance(&mut self, _now: i64, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.0.evict(cx)
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        (0..2).for_each(|side| self.1.sample(side, cx, |cx| cx.any_key(side)));
        self.0.settle(&[0, 1], cx)
    }
}

impl Builder {
    pub fn join_tables(&mut self, left: Table, right: Table, join: Join) -> Result<Table, Mistake> {
        if join.foreign_key.is_some() {
            return self.join_by_foreign_key(left, right, join);
        }
        join.takes_only("two tables", &["type: outer"])?;
        if left.window().is_some() != right.window().is_some() {
            return Err(Mistake::new(
                "the tables' keys are not windowed alike; to look up each window's key in a plain table, \
                 start from the windowed table and give the join `foreign_key: key`",
            ));
        }
        alike(&[left.changes, right.changes])?;
        let (keyed, detail) = (Keyed::named(&join.store.name).with_inputs(&["left", "right"]), join.detail());
        // Nothing says when windows that are read from a topic settle, so beside others they get the default grace.
        let delays = [left, right].map(|side| self.provenance(side.changes).settles_after);
        let settles = left.window().is_some() && delays != [None, None];
        let settles_after = delays.iter().map(|delay| delay.unwrap_or(Grace::DEFAULT_MILLIS)).max().filter(|_| settles);
        let is_inner = join.kind == JoinType::Inner;
        let (joined, store) = Joined::new(self, join, settles_after)?;
        let step = Step {
            keyed: Some(keyed),
            reads_old_rows: true,
            defines: joined.join.defines(0, false),
            ..Step::new("join", detail, TableTableJoin(joined.clone(), self.watch_join()))
        };
        let changes = self.add_step(
            joined.step(step, store),
            vec![left.edge(Carries::Table), right.edge(Carries::Table)],
            left.changes,
        );
        let provenance = self.provenance(changes);
        // Other joins send a window when its first side closes, and again with the second.
        (provenance.settles_after, provenance.is_final) = (settles_after, provenance.is_final && is_inner);
        let closing =
            |side: Table| side.windows.map(Windows::awaited).map(|it| (it.shape, it.grace.millis, it.finals_only));
        Ok(Table { windows: left.windows.filter(|_| closing(left) == closing(right)), ..Table::of(changes) })
    }
}
