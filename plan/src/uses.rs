use std::collections::BTreeSet;

use rillway_expr::Variable;
use rillway_record::Text;

/// What some logic reads of a record. The default is everything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Uses {
    /// The only fields of the value that it reads, if it never reads all of it.
    pub fields: Option<BTreeSet<Text>>,
    /// Its topic, partition or offset, which change in a repartition.
    pub origin: bool,
    /// Its key, or the key's window.
    pub key: bool,
    /// It names `headers`. A store that keeps whole values does not keep those.
    pub headers: bool,
    /// As `fields`, for a join's right side.
    pub right: Option<BTreeSet<Text>>,
    /// The element of the list that a `flat_map` goes through.
    pub item: bool,
    /// It tests the value itself for NULL, and so expects tombstones.
    pub tombstones: bool,
}

impl Default for Uses {
    fn default() -> Self {
        Self { origin: true, ..Self::CONTENTS }
    }
}

impl Uses {
    pub const NOTHING: Self = Self {
        fields: Some(BTreeSet::new()),
        origin: false,
        key: false,
        headers: false,
        right: Some(BTreeSet::new()),
        item: false,
        tombstones: false,
    };
    /// The key and the whole value, but neither the headers nor where the record was read.
    pub const CONTENTS: Self =
        Self { fields: None, origin: false, key: true, headers: false, right: None, item: false, tombstones: false };

    /// The whole of one of `key`, `value`, `left`, `right` and `item`.
    pub fn only(variable: Variable) -> Self {
        Self::of(|other| other == variable, |other| (other != variable).then(Vec::new))
    }

    /// From what an expression says of each variable. In a join, `left` is the value.
    pub fn of(uses: impl Fn(Variable) -> bool, fields_of: impl Fn(Variable) -> Option<Vec<Text>>) -> Self {
        let fields = fields_of(Variable::Value).zip(fields_of(Variable::Left));
        Self {
            fields: fields.map(|(value, left)| value.into_iter().chain(left).collect()),
            origin: [Variable::Topic, Variable::Partition, Variable::Offset].into_iter().any(&uses),
            key: uses(Variable::Key) || uses(Variable::Window),
            headers: uses(Variable::Headers),
            right: fields_of(Variable::Right).map(BTreeSet::from_iter),
            item: uses(Variable::Item),
            tombstones: false,
        }
    }

    pub fn all(each: impl IntoIterator<Item = Self>) -> Self {
        each.into_iter().fold(Self::NOTHING, |all, one| Self {
            fields: all.fields.zip(one.fields).map(|(all, one)| &all | &one),
            origin: all.origin || one.origin,
            key: all.key || one.key,
            headers: all.headers || one.headers,
            right: all.right.zip(one.right).map(|(all, one)| &all | &one),
            item: all.item || one.item,
            tombstones: all.tombstones || one.tombstones,
        })
    }
}
