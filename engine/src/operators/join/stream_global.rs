use rillway_plan::{Plan, StoreId};

use super::{Join, JoinType, both};
use crate::linker::Linker;
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

#[derive(Clone)]
pub(crate) struct GlobalJoin {
    join: Join,
    watch: JoinWatch,
    table: StoreId,
    /// The table has plain keys, so a windowed key is looked up without its window.
    is_plain: bool,
}

impl GlobalJoin {
    pub fn new(join: &rillway_plan::Join, table: StoreId, plan: &Plan, link: &mut Linker<'_>) -> Self {
        let is_plain = plan.stores[table.0].global.as_ref().is_some_and(|source| source.formats.window.is_none());
        Self { join: Join::new(join, link), watch: link.watches.join(), table, is_plain }
    }
}

impl Operator for GlobalJoin {
    fn process(&mut self, Change { mut record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.value.is_null() {
            return cx.drop_record("null_value");
        }
        let scope = both(cx.scope(&record), &record.value, value_of(None));
        let own_key = if self.is_plain { record.key.unwindowed() } else { &record.key };
        let key = self.join.foreign_key.as_ref().map_or_else(|| Ok(own_key.clone()), |key| key.call(&scope))?;
        let row = if key.is_null() { None } else { cx.look_up_global(self.table, &key)? };
        self.watch.observe(0, &key, row.is_some());
        if row.is_none() && self.join.kind == JoinType::Inner {
            return cx.drop_record(if key.is_null() { "null_key" } else { "join_miss" });
        }
        record.value = self.join.value.call(&both(scope, &record.value, value_of(row.as_ref())))?;
        cx.emit(record);
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.sample(&self.watch, 1);
        Ok(())
    }
}
