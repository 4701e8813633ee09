//! Joins, with one method for each pair of sides.

use rillway_plan::{
    Carries, Grace, Join, JoinType, JoinWindow, Joined, Keyed, Mistake, Op, Repartition, Shape, Step, StoreId,
    StoreOptions, TableLookup, Windows,
};
use rillway_record::time::MAX_DURATION;

use super::streams::alike;
use super::{Builder, GlobalTable, Stream, Table};

const SIDES: &[&str] = &["left", "right"];

/// The options of every kind of join. Each kind refuses those that it has no use for.
#[derive(Clone)]
pub struct JoinOptions {
    pub join: Join,
    /// Names the join's state and topics.
    pub store: StoreOptions,
    pub window: Option<JoinWindow>,
    /// How many milliseconds a stream's records wait for a versioned table.
    pub grace: Option<i64>,
}

impl JoinOptions {
    fn takes_only(&self, sides: &str, options: &[&str]) -> Result<(), Mistake> {
        let given = [
            ("window", self.window.is_some()),
            ("foreign_key", self.join.foreign_key.is_some()),
            ("grace", self.grace.is_some()),
            ("type: outer", self.join.kind == JoinType::Outer),
        ];
        match given.iter().find(|(option, given)| *given && !options.contains(option)) {
            Some((option, _)) => Err(Mistake::new(format_args!("`{option}` does not apply to a join of {sides}"))),
            None => Ok(()),
        }
    }

    fn needs_store(&self, why: &str) -> Result<(), Mistake> {
        match self.store.implied {
            true => Err(Mistake::new(format_args!("this join needs a `store`, to name {why}"))),
            false => Ok(()),
        }
    }

    fn keyed(&self, inputs: &[&str], keeps_null_keys: bool) -> Keyed {
        Keyed { keeps_null_keys, ..Keyed::named(&self.store.name).with_inputs(inputs) }
    }
}

impl Builder {
    pub fn join_streams(&mut self, left: Stream, right: Stream, options: JoinOptions) -> Result<Stream, Mistake> {
        options.takes_only("two streams", &["window", "type: outer"])?;
        alike(&[left, right])?;
        let no_window = || Mistake::new("a join of two streams needs `window: {before, after}`");
        let mut window = options.window.ok_or_else(no_window)?;
        let durations = [window.before, window.after, window.grace.millis];
        if durations.iter().any(|duration| !(0..=MAX_DURATION.as_millis() as i64).contains(duration)) {
            return Err(Mistake::new("a join window's durations must be from 0 to 1000 years"));
        }
        options.needs_store("the records that wait for partners")?;
        let is_outer = options.join.kind != JoinType::Inner;
        if is_outer && !window.is_eager && !window.grace.is_stated {
            window.grace = window.grace.awaited();
            self.note_no_grace(&options.store.name, "unmatched records");
        }
        let op = Op::JoinStreams { join: options.join.clone(), window, stores_once: false };
        let step = self.with_store(op, &options.store, Shape::Buffer)?.keyed(options.keyed(SIDES, is_outer));
        Ok(self.add_step(step, vec![left.edge(), right.edge()], left))
    }

    pub fn join_table(&mut self, stream: Stream, table: Table, options: JoinOptions) -> Result<Stream, Mistake> {
        options.takes_only("a stream and a table", &["foreign_key", "grace"])?;
        let JoinOptions { join, store, grace, .. } = options.clone();
        store.repartition.iter().try_for_each(Repartition::check)?;
        let is_named = store.repartition.as_ref().is_some_and(|chosen| chosen.name.is_some());
        let (chosen, repartition) = (is_named || !store.implied, store.repartition.clone());
        let keyed = Keyed { chosen, repartition, ..options.keyed(SIDES, join.kind == JoinType::Left) };
        let (foreign_key, provenance) = (join.foreign_key.clone(), *self.provenance(stream));
        let (by_key, is_alike) = (foreign_key.is_none(), stream.window == table.window());
        let strips_window = by_key && table.window().is_none();
        if by_key && !strips_window && !is_alike {
            self.note("the stream's keys are not windowed as the table's are, so no record finds a row");
        }
        self.note_mixed_times(stream, table.changes);
        let by_window = by_key && grace.is_none() && stream.window.is_some() && is_alike;
        let (of_finals, settles_after) = (provenance.is_final, provenance.settles_after.filter(|_| by_window));
        let op = Op::JoinTable(TableLookup { join, grace, strips_window, of_finals, settles_after });
        let mut step = Step::from(op).keyed(keyed);
        if grace.is_some() {
            options.needs_store("the records that wait")?;
            if !table.versioned {
                return Err(Mistake::new(
                    "`grace` needs a versioned table, which can say what a row was at a record's time",
                ));
            }
            step.stores.push(self.add_store(&store, Shape::Buffer)?);
        }
        if !by_key && !is_named {
            options.needs_store("its repartition topic")?;
        }
        let records = foreign_key.map_or(stream, |key| self.then(stream, Op::Wrap(key)));
        let joined = self.add_step(step, vec![records.edge(), table.edge(Carries::Lookup)], stream);
        Ok(Stream { window: stream.window, ..joined })
    }

    pub fn join_global(&mut self, stream: Stream, table: GlobalTable, options: JoinOptions) -> Result<Stream, Mistake> {
        options.takes_only("a stream and a global table", &["foreign_key"])?;
        if options.store.repartition.is_some() {
            return Err(Mistake::new("`repartition` does not apply to a join with a global table, which needs none"));
        }
        let mut step = Step::from(Op::JoinGlobal(options.join));
        step.globals.push(table.0);
        Ok(self.then(stream, step))
    }

    pub fn join_tables(&mut self, left: Table, right: Table, options: JoinOptions) -> Result<Table, Mistake> {
        if options.join.foreign_key.is_some() {
            return self.join_by_foreign_key(left, right, options);
        }
        options.takes_only("two tables", &["type: outer"])?;
        if left.window().is_some() != right.window().is_some() {
            return Err(Mistake::new(
                "the tables' keys are not windowed alike; to look up each window's key in a plain table, \
                 start from the windowed table and give the join `foreign_key: key`",
            ));
        }
        alike(&[left.changes, right.changes])?;
        // Nothing says when windows that are read from a topic settle, so beside others they get the default grace.
        let delays = [left, right].map(|side| self.provenance(side.changes).settles_after);
        let settles = left.window().is_some() && delays != [None, None];
        let settles_after = delays.iter().map(|delay| delay.unwrap_or(Grace::DEFAULT_MILLIS)).max().filter(|_| settles);
        let (joined, store) = self.joined_table(&options, settles_after)?;
        let step = Step::from(Op::JoinTables(joined)).with_stores([store]).keyed(options.keyed(SIDES, false));
        let changes = self.add_step(step, vec![left.edge(Carries::Table), right.edge(Carries::Table)], left.changes);
        let provenance = self.provenance(changes);
        // Other joins send a window when its first side closes, and again with the second.
        provenance.is_final &= options.join.kind == JoinType::Inner;
        provenance.settles_after = settles_after;
        let closing =
            |side: Table| side.windows.map(Windows::awaited).map(|it| (it.shape, it.grace.millis, it.finals_only));
        Ok(Table { windows: left.windows.filter(|_| closing(left) == closing(right)), ..Table::of(changes) })
    }

    fn join_by_foreign_key(&mut self, left: Table, right: Table, options: JoinOptions) -> Result<Table, Mistake> {
        options.takes_only("two tables by a foreign key", &["foreign_key"])?;
        options.needs_store("its state and topics")?;
        let of_left = *self.provenance(left.changes);
        let settles_after = of_left.settles_after.filter(|_| left.window().is_some());
        let (joined, store) = self.joined_table(&options, settles_after)?;
        let requests = self.then(left.changes, Op::Subscribe(options.join.clone()));
        let respond = Step::from(Op::Respond { joined: joined.clone(), fields: None })
            .with_stores([self.add_side_store(store, "subscribers")])
            .keyed(options.keyed(&["requests", "right"], true));
        let answers = self.add_step(respond, vec![requests.edge(), right.edge(Carries::Table)], requests);
        let resolve =
            Step::from(Op::Resolve(joined)).with_stores([store]).keyed(options.keyed(&["answers", "left"], false));
        let changes = self.add_step(resolve, vec![answers.edge(), left.edge(Carries::Lookup)], left.changes);
        let provenance = self.provenance(changes);
        (provenance.settles_after, provenance.is_final) = (settles_after, of_left.is_final);
        Ok(Table::of(changes))
    }

    fn joined_table(
        &mut self,
        options: &JoinOptions,
        settles_after: Option<i64>,
    ) -> Result<(Joined, StoreId), Mistake> {
        let eviction = options.store.eviction();
        let store = self.add_store(&options.store, Shape::KeyValue(eviction))?;
        Ok((Joined { join: options.join.clone(), eviction, settles_after }, store))
    }
}
