//! What takes one request to a function.

use std::time::Duration;

use rillway_expr::Answer;
use rillway_record::Value;

/// The most bytes in the reply to one request.
pub const MAX_REPLY_BYTES: u64 = 32 << 20;

pub trait Transport {
    /// Gives an answer for each list of arguments.
    fn call(&mut self, calls: &[Vec<Value>]) -> Result<Vec<Answer>, Failure>;
}

/// Why a request has no answers, named for what to do about it.
pub enum Failure {
    /// Try again later, with fewer calls.
    Outage(String),
    /// As an outage, but the service has asked to be left alone for so long.
    Busy(String, Duration),
    /// As an outage, but only a person can end it.
    Misconfigured(String),
    /// As an outage, unless one call does this each time while others succeed.
    Died(String),
    /// Some call is at fault. If there was only one, this is its error.
    Rejected(String),
}

/// The first `chars` characters of what a function has said, on one line.
pub fn excerpt(text: &str, chars: usize) -> String {
    let shown: String = text.trim().chars().take(chars).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.trim().chars().nth(chars).is_some() { shown + "..." } else { shown }
}
