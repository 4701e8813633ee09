use super::{Join, JoinType, both};
use crate::Mistake;
use crate::graph::{Builder, GlobalTable, Hints, Step, Stream, Uses};
use crate::operators::table::value_of;
use crate::runtime::{Change, Context, Failure, Operator};
use crate::watch::JoinWatch;

#[derive(Clone)]
struct GlobalJoin {
    join: Join,
    watch: JoinWatch,
    table: GlobalTable,
    /// The table has plain keys, so a windowed key is looked up without its window.
    is_plain: bool,
}

impl Operator for GlobalJoin {
    fn process(&mut self, Change { mut record, .. }: Change, cx: &mut Context<'_>) -> Result<(), Failure> {
        if record.value.is_null() {
            return cx.drop_record("null_value");
        }
        let scope = both(cx.scope(&record), &record.value, value_of(None));
        let own_key = if self.is_plain { record.key.unwindowed() } else { &record.key };
        let key = self.join.foreign_key.as_ref().map_or_else(|| Ok(own_key.clone()), |key| key.call(&scope))?;
        let row = if key.is_null() { None } else { cx.look_up_global(self.table.0, &key)? };
        self.watch.observe(0, &key, row.is_some());
        if row.is_none() && self.join.kind == JoinType::Inner {
            return cx.drop_record(if key.is_null() { "null_key" } else { "join_miss" });
        }
        record.value = self.join.value.call(&both(scope, &record.value, value_of(row.as_ref())))?;
        cx.emit(record);
        Ok(())
    }

    fn end_batch(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        self.watch.sample(1, cx, |cx| cx.any_key_in(self.table.0));
        Ok(())
    }
}

impl Builder {
    pub fn join_global(&mut self, stream: Stream, table: GlobalTable, join: Join) -> Result<Stream, Mistake> {
        join.takes_only("a stream and a global table", &["foreign_key"])?;
        if join.store.repartition.is_some() {
            return Err(Mistake::new("`repartition` does not apply to a join with a global table, which needs none"));
        }
        let hints = Hints::pure(&Uses::all(join.foreign_key.iter().chain([&join.value]).map(|func| &func.uses)));
        let detail = format!("{}, {}", self.graph.stores[table.0.0].name, join.detail());
        let is_plain = self.graph.stores[table.0.0].global.as_ref().is_some_and(|it| it.formats.window.is_none());
        let watch = self.watch_join();
        Ok(self.then(
            stream,
            Step {
                one_to_one: true,
                hints,
                defines: join.defines(0, false),
                globals: vec![table.0],
                ..Step::new("join", detail, GlobalJoin { join, watch, table, is_plain })
            },
        ))
    }
}
