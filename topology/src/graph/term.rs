//! What steps make of keys and values, as text, so that two versions of a topology can be compared.

use std::sync::Arc;

use rillway_record::Text;

use super::Uses;

/// An expression without its code.
#[derive(Clone)]
pub(crate) struct Term {
    pub text: Arc<str>,
    pub uses: Uses,
    /// Present if it is a mapping.
    pub fields: Option<Arc<[(Text, Term)]>>,
    /// A closure, whose text says nothing of what it does.
    pub opaque: bool,
}

/// The default passes on the keys and values of all its inputs.
#[derive(Clone, Default)]
pub(crate) struct Defines {
    pub key: Option<Term>,
    pub value: Option<Term>,
    /// Those that it sets. It passes the others on.
    pub headers: Option<Term>,
    /// For a step that treats its inputs differently.
    pub sides: Option<Sides>,
}

#[derive(Clone)]
pub(crate) struct Sides {
    /// The port that the key and `left` come from. The other gives `right`.
    pub left: usize,
    /// What picks the right row, if not the key.
    pub by: Option<Term>,
    /// The step before it only wraps the left records for their trip to the right row.
    pub unwraps: bool,
}

impl Term {
    pub fn new(text: impl Into<Arc<str>>, uses: Uses) -> Self {
        Self { text: text.into(), uses, fields: None, opaque: false }
    }

    /// The same, where `item` is an element of `list`.
    pub fn over(&self, list: &Self) -> Self {
        if !self.uses.item {
            return self.clone();
        }
        let fields =
            self.fields.as_ref().map(|all| all.iter().map(|(name, it)| (name.clone(), it.over(list))).collect());
        let text = format!("{} for each item of {}", self.text, list.text);
        Self { fields, ..Self::new(text, Uses::all([&self.uses, &list.uses])) }
    }
}

impl Defines {
    pub fn key(key: Term) -> Self {
        Self { key: Some(key), ..Self::default() }
    }

    pub fn value(value: Term) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    pub fn pair((key, value): (Term, Term)) -> Self {
        Self { key: Some(key), value: Some(value), ..Self::default() }
    }
}
