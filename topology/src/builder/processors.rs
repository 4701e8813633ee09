//! Nodes that run a user's own code, and their stores.

use rillway_plan::{Closure, Keyed, Mistake, Op, Processor, Shape, Step, StoreId, StoreOptions};
use rillway_record::{WindowKind, check_name};

use super::streams::MAX_INPUTS;
use super::{Builder, Stream};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreKind {
    KeyValue,
    Versioned,
    Windows(WindowKind),
}

impl Builder {
    pub fn processor_store(&mut self, options: StoreOptions, kind: StoreKind) -> Result<StoreId, Mistake> {
        let needs = |what: &str| Err(Mistake::new(format_args!("the store `{}` needs {what}", options.name)));
        let shape = match (kind, options.retention) {
            (StoreKind::KeyValue, _) => Shape::KeyValue(options.eviction()),
            (StoreKind::Versioned, _) if options.versioned.is_none() => {
                return needs("`versioned`, its history's length");
            }
            (StoreKind::Versioned, _) => options.table_shape(),
            (StoreKind::Windows(_), None) => return needs("a `retention`"),
            (StoreKind::Windows(WindowKind::Time { size }), Some(retention)) if !(1..=retention).contains(&size) => {
                return needs("a window size that is above 0, and at most its `retention`");
            }
            // As in Kafka Streams, a row is gone once the clock is a whole retention past it.
            (StoreKind::Windows(kind), Some(retention)) => Shape::Windows { kind, retention: retention - 1 },
        };
        self.add_store(&options, shape)
    }

    /// Gives a stream for each child, or one if there are none. `make` makes the processor for a task.
    pub fn process(
        &mut self,
        stream: Stream,
        (name, children): (String, Vec<String>),
        mut stores: Vec<StoreId>,
        changes_key: bool,
        make: Closure,
    ) -> Result<Vec<Stream>, Mistake> {
        children.iter().chain([&name]).try_for_each(|name| check_name(name).map_err(Mistake::new))?;
        if children.len() > MAX_INPUTS {
            return Err(Mistake::new(format_args!("a processor has at most {MAX_INPUTS} children")));
        }
        if let Some((_, twice)) = children.iter().enumerate().find(|(index, child)| children[..*index].contains(child))
        {
            return Err(Mistake::new(format_args!("two children are named `{twice}`")));
        }
        let expires = |id: &StoreId| self.graph.stores[id.0].shape.expires();
        // The runtime keeps a node's clock in its first store, which must be one that goes by it.
        stores.sort_by_key(|id| (!expires(id), *id));
        stores.dedup();
        let (timed, outputs) = (stores.first().is_some_and(expires), children.len().max(1) as u16);
        let keyed = (!stores.is_empty()).then(|| Keyed { keeps_null_keys: true, ..Keyed::named(&name) });
        self.label(&name);
        let mut step =
            Step::from(Op::Process(Processor { name, children, changes_key, timed, make })).with_stores(stores);
        step.keyed = keyed;
        let first = self.then(stream, step);
        Ok((0..outputs).map(|output| Stream { output, ..first }).collect())
    }
}
