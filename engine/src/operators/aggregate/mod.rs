//! `count`, `reduce`, `aggregate` and `cogroup`: a [`Fold`] over each key, or each key and window.

mod combine;
mod fold;
mod hopping;
mod panes;
mod plain;
mod session;
mod sliding;
mod windows;

use rillway_plan::WindowShape;

pub(super) use self::combine::{Combine, is_partial_of};
use self::fold::Fold;
use self::hopping::HoppingAggregate;
use self::plain::Aggregate;
use self::session::SessionAggregate;
use self::sliding::SlidingAggregate;
use self::windows::WindowStore;
use super::cloning;
use super::table::Rows;
use crate::linker::Linker;
use crate::runtime::Factory;

pub(super) fn factory(planned: &rillway_plan::Aggregate, link: &mut Linker<'_>) -> Factory {
    let (fold, of_partials) = (Fold::new(&planned.fold, planned.of_table, link), planned.of_partials);
    let Some(held) = planned.windows.map(WindowStore::new) else {
        let rows = Rows::of(planned.eviction).of_states(fold.with_multisets().cloned());
        return cloning(Aggregate {
            fold,
            rows,
            from_table: planned.of_table,
            of_partials,
            settles_after: planned.settles_after,
        });
    };
    match held.windows.shape {
        WindowShape::Hopping { .. } | WindowShape::Calendar(_) => cloning(HoppingAggregate::new(fold, held, planned)),
        WindowShape::Sliding { difference } => cloning(SlidingAggregate { fold, held, difference }),
        WindowShape::Session { gap } => cloning(SessionAggregate { fold, held, gap }),
    }
}
