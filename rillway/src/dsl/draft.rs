//! The plan in the making, which a builder and all its streams and tables share.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use rillway_plan::Mistake;
use rillway_record::time::MAX_DURATION;
use rillway_topology::builder::Builder;

struct Draft {
    /// Unique in the process, for what cannot hold the draft itself.
    id: u64,
    builder: Builder,
    /// The first one; those after it may only be its consequences.
    mistake: Option<Mistake>,
}

/// A part of the plan, such as a stream or a table.
#[derive(Clone)]
pub(super) struct Part<T> {
    draft: Rc<RefCell<Draft>>,
    /// Starts the names of the nodes that are added to it.
    label: Rc<str>,
    /// Absent after a mistake.
    made: Option<T>,
    /// Makes a source check its records' types. That costs a second read, which is saved as long as
    /// every record goes straight to a closure.
    check: Option<Arc<AtomicBool>>,
}

impl Part<()> {
    pub fn root() -> Self {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let draft = Draft { id: DRAFTS.fetch_add(1, Ordering::Relaxed), builder: Builder::default(), mistake: None };
        Self { draft: Rc::new(draft.into()), label: "".into(), made: Some(()), check: None }
    }

    pub fn finish(&self) -> Result<Builder, Mistake> {
        let draft = self.draft.borrow();
        draft.mistake.clone().map_or_else(|| Ok(draft.builder.clone()), Err)
    }
}

impl<T: Clone> Part<T> {
    pub fn builder_id(&self) -> u64 {
        self.draft.borrow().id
    }

    pub fn made(self) -> Option<T> {
        self.made
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn checked_if(self, check: Arc<AtomicBool>) -> Self {
        Self { check: Some(check), ..self }
    }

    /// Adds a step. Its mistake is kept for `build`, with the user's line.
    #[track_caller]
    pub fn then<U>(&self, add: impl FnOnce(&mut Builder, T) -> Result<U, Mistake>) -> Part<U> {
        self.require_check();
        self.reading(add)
    }

    /// [`Part::then`] for a step whose closure reads the key and value of every record.
    #[track_caller]
    pub fn reading<U>(&self, add: impl FnOnce(&mut Builder, T) -> Result<U, Mistake>) -> Part<U> {
        let (site, mut draft) = (Location::caller(), self.draft.borrow_mut());
        draft.builder.label(&self.label);
        let made = match self.made.clone().map(|made| add(&mut draft.builder, made)).transpose() {
            Ok(made) => made,
            Err(mistake) => {
                draft.mistake.get_or_insert(Mistake::new(format_args!("{site}: {mistake}")));
                None
            }
        };
        Part { draft: self.draft.clone(), label: self.label.clone(), made, check: None }
    }

    /// Both parts, for a step with two inputs.
    #[track_caller]
    pub fn and<U: Clone>(&self, other: &Part<U>) -> Part<(T, U)> {
        other.require_check();
        self.then(|_, own| match (Rc::ptr_eq(&self.draft, &other.draft), other.made.clone()) {
            (true, Some(other)) => Ok((own, other)),
            (true, None) => Err(Mistake::new("an earlier step is wrong")),
            (false, _) => Err(Mistake::new("these belong to two different `StreamsBuilder`s")),
        })
    }

    fn require_check(&self) {
        self.check.iter().for_each(|check| check.store(true, Ordering::Relaxed));
    }
}

/// `what` names the duration in a mistake.
pub(super) fn millis(what: &str, duration: Duration) -> Result<i64, Mistake> {
    if duration > MAX_DURATION {
        Err(Mistake::new(format_args!("{what} is longer than the limit of 1000 years")))
    } else if !duration.subsec_nanos().is_multiple_of(1_000_000) {
        Err(Mistake::new(format_args!("{what}, {duration:?}, is not a whole number of milliseconds")))
    } else {
        Ok(duration.as_millis() as i64)
    }
}
