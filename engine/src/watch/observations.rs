use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The most computed topics that are noted.
pub(super) const MAX_TOPICS: usize = 50;

/// What each watch of a topology has seen, in the order of their creation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observations(pub(super) Vec<Observation>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Observation {
    Nothing,
    Found,
    /// No record has had the field. The text is the warning to show.
    MissingField(String),
    /// A join has had no match. `keys` has an example of each side, as far as any is known.
    Unmatched {
        place: String,
        keys: [Option<String>; 2],
    },
    /// Topics that a sink has computed.
    Topics(BTreeSet<String>),
}

impl Observations {
    /// Adds what another process has seen of the same topology. What either has found is no mistake.
    pub fn merge(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), Observation::Nothing);
        for pair in self.0.iter_mut().zip(&other.0) {
            match pair {
                (own @ Observation::Nothing, other) | (own, other @ Observation::Found) => own.clone_from(other),
                (Observation::Unmatched { keys, .. }, Observation::Unmatched { keys: others, .. }) => {
                    keys.iter_mut().zip(others).for_each(|(key, other)| *key = key.take().or_else(|| other.clone()));
                }
                (Observation::Topics(own), Observation::Topics(others)) => own.extend(others.iter().cloned()),
                _ => {}
            }
        }
    }

    /// A sentence for each field that an expression reads, and no record has had.
    pub fn missing_fields(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for observation in &self.0 {
            if let Observation::MissingField(sentence) = observation
                && !sentences.contains(sentence)
            {
                sentences.push(sentence.clone());
            }
        }
        sentences
    }

    /// Some of the topics that sinks have computed.
    pub fn computed_topics(&self) -> Vec<String> {
        let all = self.0.iter().filter_map(|it| if let Observation::Topics(topics) = it { Some(topics) } else { None });
        all.flatten().take(MAX_TOPICS).cloned().collect()
    }

    /// A sentence for each join that has had records on both sides, and no match.
    pub fn unmatched_joins(&self) -> Vec<String> {
        let sentence = |observation: &Observation| match observation {
            Observation::Unmatched { place, keys: [Some(left), Some(right)] } => Some(format!(
                "The join in `{place}` has matched nothing: a key on its left is {left}, \
                 and a key on its right is {right}."
            )),
            _ => None,
        };
        self.0.iter().filter_map(sentence).collect()
    }
}
