use std::fmt;
use std::sync::Arc;

use rillway_plan::{Layout, Plan};
use rillway_record::envelope;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FirstLayout, FormatLevel};

/// What Raft keeps of a version's plan, by the release that made it.
#[derive(Clone, PartialEq)]
pub enum StoredPlan {
    /// A plan of 0.1.0: as it is stored, and converted to today's layout.
    First(Arc<(FirstLayout, Layout)>),
    Current(Plan),
}

/// The form in envelopes after version 1, which has only a [`FirstLayout`].
#[derive(Serialize, Deserialize)]
enum Tagged {
    First(Box<FirstLayout>),
    Current(Plan),
}

impl StoredPlan {
    pub fn layout(&self) -> &Layout {
        match self {
            Self::First(first) => &first.1,
            Self::Current(plan) => plan.layout(),
        }
    }

    /// The level of the release that made the plan. Only that release's workers run it.
    pub fn level(&self) -> FormatLevel {
        if self.current().is_some() { FormatLevel::CURRENT } else { FormatLevel::FIRST }
    }

    pub fn current(&self) -> Option<&Plan> {
        if let Self::Current(plan) = self { Some(plan) } else { None }
    }
}

impl From<FirstLayout> for StoredPlan {
    fn from(first: FirstLayout) -> Self {
        Self::First(Arc::new((first.clone(), first.into())))
    }
}

impl Serialize for StoredPlan {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match (self, envelope::is_version_1()) {
            (Self::First(first), true) => first.0.serialize(to),
            (Self::First(first), false) => Tagged::First(first.0.clone().into()).serialize(to),
            (Self::Current(plan), false) => Tagged::Current(plan.clone()).serialize(to),
            (Self::Current(_), true) => {
                envelope::note_omission();
                to.serialize_unit()
            }
        }
    }
}

impl<'de> Deserialize<'de> for StoredPlan {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if envelope::is_version_1() {
            return FirstLayout::deserialize(from).map(Self::from);
        }
        Tagged::deserialize(from).map(|tagged| match tagged {
            Tagged::First(first) => (*first).into(),
            Tagged::Current(plan) => Self::Current(plan),
        })
    }
}

impl fmt::Debug for StoredPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::First(first) => first.0.fmt(f),
            Self::Current(plan) => plan.fmt(f),
        }
    }
}
