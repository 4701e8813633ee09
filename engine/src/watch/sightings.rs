use serde::{Deserialize, Serialize};

/// What each watch of a topology has seen, in the order of their creation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sightings(pub(super) Vec<Sighting>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Sighting {
    Nothing,
    Found,
    /// With the sentence that says so.
    MissingField(String),
    /// With a key of the left side and one of the right, as far as any are known.
    Unmatched {
        place: String,
        keys: [Option<String>; 2],
    },
}

impl Sightings {
    /// Adds what another process has seen of the same topology. What either has found is no mistake.
    pub fn merge(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), Sighting::Nothing);
        for pair in self.0.iter_mut().zip(&other.0) {
            match pair {
                (own @ Sighting::Nothing, other) | (own, other @ Sighting::Found) => own.clone_from(other),
                (Sighting::Unmatched { keys, .. }, Sighting::Unmatched { keys: others, .. }) => {
                    keys.iter_mut().zip(others).for_each(|(key, other)| *key = key.take().or_else(|| other.clone()));
                }
                _ => {}
            }
        }
    }

    /// A sentence for each field that an expression reads, and no record has had.
    pub fn missing_fields(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for sighting in &self.0 {
            if let Sighting::MissingField(sentence) = sighting
                && !sentences.contains(sentence)
            {
                sentences.push(sentence.clone());
            }
        }
        sentences
    }

    /// A sentence for each join that has had records on both sides, and no match.
    pub fn unmatched_joins(&self) -> Vec<String> {
        let sentence = |sighting: &Sighting| match sighting {
            Sighting::Unmatched { place, keys: [Some(left), Some(right)] } => Some(format!(
                "The join in `{place}` has matched nothing: a key on its left is {left}, \
                 and a key on its right is {right}."
            )),
            _ => None,
        };
        self.0.iter().filter_map(sentence).collect()
    }
}
