//! Compares the ways by which keys or values reach a store.

use std::collections::{BTreeMap, BTreeSet};

use super::{Trail, list};

/// What each topic gives, for one side of a step.
type ByTopic<'a> = BTreeMap<&'a String, BTreeSet<String>>;

pub(super) enum Difference {
    /// What a topic gave is now made in another way.
    Changed { from: String, to: String },
    /// None of the topics is left.
    Moved { from: String, to: String },
}

/// Trails may come and go, as with a further topic or a further arm of a merge, as long as one
/// stays and none is replaced. `text` gives what is compared of each.
pub(super) fn difference(
    old: &BTreeSet<Trail>,
    new: &BTreeSet<Trail>,
    text: fn(&Trail) -> String,
) -> Option<Difference> {
    let (old, new) = (by_side(old, text), by_side(new, text));
    old.iter().find_map(|(side, old)| {
        let new = new.get(side)?;
        let mut common = old.iter().filter_map(|(topic, old)| Some((old, new.get(topic)?))).peekable();
        if common.peek().is_none() {
            return Some(Difference::Moved { from: list(old.keys().copied()), to: list(new.keys().copied()) });
        }
        common.find_map(|(old, new)| {
            Some(Difference::Changed {
                from: old.difference(new).next()?.clone(),
                to: new.difference(old).next()?.clone(),
            })
        })
    })
}

fn by_side(trails: &BTreeSet<Trail>, text: fn(&Trail) -> String) -> BTreeMap<&String, ByTopic<'_>> {
    let mut sides = BTreeMap::<_, ByTopic<'_>>::new();
    for trail in trails {
        for topic in &trail.topics {
            sides.entry(&trail.side).or_default().entry(topic).or_default().insert(text(trail));
        }
    }
    sides
}

impl Trail {
    pub(super) fn text(&self) -> String {
        match (self.steps.as_str(), self.formats.as_str()) {
            ("", formats) => format!("the source's own {formats}"),
            (steps, "") => format!("`{steps}`"),
            (steps, formats) => format!("`{steps}` (of {formats})"),
        }
    }

    /// Empty if nothing is taken from values.
    pub(super) fn value_format(&self) -> String {
        self.formats.rsplit(" and ").next().filter(|last| last.ends_with(" values")).unwrap_or_default().into()
    }
}
