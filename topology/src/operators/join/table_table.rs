use rillway_expr::Scope;
use rillway_record::{Record, Value, key};
use rillway_state::Row;

use super::{Join, JoinType, both};
use crate::Mistake;
use crate::graph::{Builder, Carries, Keyed, Shape, Step, StoreId, Table};
use crate::operators::merge::alike;
use crate::operators::table::{Rows, value_of};
use crate::runtime::{Change, Context, Failure, Operator};
use crate::upgrade::FedBy;

/// The table that a join gives. Keeping it means that each old row is exactly the one emitted.
#[derive(Clone)]
pub(super) struct Joined {
    pub join: Join,
    rows: Rows,
}

impl Joined {
    pub fn new(builder: &mut Builder, join: Join) -> Result<(Self, StoreId), Mistake> {
        let rows = Rows::of(&join.store);
        let store = builder.add_store(&join.store, Shape::KeyValue(rows.0), format!("a join, {}", join.detail()))?;
        let basis = builder.basis(store);
        (basis.holds, basis.fed_by) = (format!("a join, {}", join.matching()), FedBy::Changes);
        basis.options.push(format!("the value `{}`", join.value));
        Ok((Self { join, rows }, store))
    }

    pub fn step(&self, step: Step, store: StoreId) -> Step {
        self.rows.step(Step { needs_every_update: true, ..step }, store, &self.join.store.name)
    }

    /// Sets the row at the record's key to the join of `sides`, or deletes it. With `quiet`, a
    /// row that was absent and stays so is not mentioned.
    pub fn update(
        &self,
        mut record: Record,
        sides: Option<(&Value, &Value)>,
        quiet: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let key = key::encode(&record.key)?;
        let old = self.rows.get(&key, record.timestamp, cx)?;
        let scope = Scope { key: &record.key, timestamp: record.timestamp, ..Scope::empty() };
        let value =
            sides.and_then(|(left, right)| cx.attempt(&self.join.value, &both(scope, left, right), &record, false));
        if value.is_none() && old.is_none() && (quiet || sides.is_some()) {
            return Ok(());
        }
        record.value = value.unwrap_or_default();
        self.rows.update(&key, record, old, cx)
    }

    pub fn evict(&self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.rows.evict(cx)
    }
}

#[derive(Clone)]
struct TableTableJoin(Joined);

impl Operator for TableTableJoin {
    fn process(
        &mut self,
        Change { mut record, old, superseded, .. }: Change,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        if superseded {
            return cx.drop_record("superseded");
        }
        let is_left = cx.port() == 0;
        let other = cx.look_up(usize::from(is_left), &record.key, None)?;
        let own = record.value.clone();
        let (left, right) = if is_left { (&own, value_of(other.as_ref())) } else { (value_of(other.as_ref()), &own) };
        let (present, needs_other) = match self.0.join.kind {
            JoinType::Inner => (!left.is_null() && !right.is_null(), true),
            JoinType::Left => (!left.is_null(), !is_left),
            JoinType::Outer => (!left.is_null() || !right.is_null(), false),
        };
        // An earlier result outlives the other row if that was a window which has expired, or if one
        // record changes both sides. Only an inner join then has no later change that deletes it.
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
}

impl Builder {
    pub fn join_tables(&mut self, left: Table, right: Table, join: Join) -> Result<Table, Mistake> {
        if join.foreign_key.is_some() {
            return self.join_by_foreign_key(left, right, join);
        }
        join.takes_only("two tables", &["type: outer"])?;
        alike(&[left.changes, right.changes])?;
        let (keyed, detail) = (Keyed::named(&join.store.name).with_inputs(&["left", "right"]), join.detail());
        let (joined, store) = Joined::new(self, join)?;
        let step = Step {
            keyed: Some(keyed),
            reads_old_rows: true,
            defines: joined.join.defines(0, false),
            ..Step::new("join", detail, TableTableJoin(joined.clone()))
        };
        let changes = self.add_step(
            joined.step(step, store),
            vec![left.edge(Carries::Table), right.edge(Carries::Table)],
            left.changes,
        );
        Ok(Table { windows: left.windows.filter(|_| left.windows == right.windows), ..Table::of(changes) })
    }
}
