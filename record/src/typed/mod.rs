//! Users' serde types as [`Value`](crate::Value)s and back, shaped as `serde_json` would shape them.

mod de;
mod ser;
mod structs;

pub use self::ser::to_value;
pub use self::structs::{fields_of, from_value};
