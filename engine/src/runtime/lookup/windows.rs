//! Keeps a table's windows for as long as a join may look them up.
//!
//! A window is *settled* once it can no longer change, and all its changes have been sent on. A store
//! of windows says how far it has settled. At each commit a join works out from this which windows it
//! will never be asked about again, and moves its *pin* on the tables that it looks up. Their rows
//! expire only up to the least pin. All these times are ends of windows. A join whose records wait for a
//! versioned table pins that table's history in the same way.

use rillway_plan::{Carries, StoreId};
use rillway_state::{Cell, Space, StateError, Timers};

use crate::runtime::{Context, Node};

impl<'a> Context<'a> {
    /// The nodes of this task.
    fn nodes(&self) -> &'a [Node] {
        let mut all = self.plan.sub_topologies.iter().map(|part| &part.nodes[..]);
        all.find(|nodes| nodes.as_ptr_range().contains(&std::ptr::from_ref(self.node))).expect("it is in its plan")
    }

    /// The joins that pin the store's windows.
    fn pinning(&self, store: StoreId) -> impl Iterator<Item = &'a Node> + use<'a> {
        let looks_it_up = move |node: &&Node| node.views.iter().flatten().any(|view| view.store == store);
        self.nodes().iter().filter(|node| node.step.pins_windows).filter(looks_it_up)
    }

    /// Sets up the pins of the node's store when a task starts. Each join needs all windows until it says otherwise.
    pub(in crate::runtime) fn count_pins(&mut self) {
        if let Some(&id) = self.node.step.stores.first()
            && self.store().pins.is_none()
        {
            self.store().pins = Some(vec![-1; self.pinning(id).count()]);
        }
    }

    /// Up to where no join needs the windows of the node's store, or `None` if no join pins them.
    #[inline]
    pub fn least_pin(&mut self) -> Option<i64> {
        self.store().pins.iter().flatten().min().copied()
    }

    /// Says that the node will look up no more windows that end at or before `end`.
    pub fn move_pins(&mut self, end: i64) {
        let node = self.node;
        for view in node.views.iter().flatten() {
            let index = self.pinning(view.store).position(|other| std::ptr::eq(other, node));
            if let Some((pins, index)) = self.store_by_id(view.store).pins.as_mut().zip(index) {
                pins[index] = end;
            }
        }
    }

    /// Up to where the windows that come by `port` have settled. Only their stores can tell, so it is
    /// absent unless they are all in this task. Ask just before a commit, when no cache holds a change.
    pub fn settled_on(&mut self, port: usize) -> Result<Option<i64>, StateError> {
        let nodes = self.nodes();
        let (mut open, mut seen) = (vec![self.node.edges[port].from], vec![false; nodes.len()]);
        let mut settled = i64::MAX;
        while let Some(index) = open.pop() {
            let node = &nodes[index];
            if node.reads.is_some() {
                return Ok(None);
            }
            if let Some(&id) = node.step.stores.first() {
                let settles = self.plan.stores[id.0].settles;
                let store = self.store_by_id(id);
                // Lookups may have left it at an earlier position of the batch.
                store.seek(store.savepoint());
                // The timer of a row that is held back is never past the end of its window.
                if node.step.holds_back.is_some() {
                    settled = Timers(Space::Pending).peek(store)?.map_or(settled, |due| settled.min(due - 1));
                }
                if settles {
                    settled = settled.min(store.cell(Cell::SETTLED));
                    continue;
                }
            }
            let parents = node.edges.iter().filter(|edge| edge.carries != Carries::Lookup).map(|edge| edge.from);
            open.extend(parents.filter(|parent| !std::mem::replace(&mut seen[*parent], true)));
        }
        Ok(Some(settled))
    }

    /// Counts what deleting rows has added to the commit buffer, and says whether this commit has room
    /// for more. If not, the task commits again before it reads any more input.
    pub fn has_room_after(&mut self, bytes: usize) -> bool {
        self.state.released_bytes += bytes;
        let has_room = self.state.released_bytes < self.state.release_budget;
        self.state.has_backlog |= !has_room;
        has_room
    }
}
