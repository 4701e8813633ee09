//! Users' serde types as [`Value`](crate::Value)s and back, shaped as `serde_json` would shape them.

mod de;
mod ser;

pub use self::de::from_value;
pub use self::ser::to_value;
