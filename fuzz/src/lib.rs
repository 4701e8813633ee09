//! Made-up input, for the fuzzer and for the fixtures that freeze Rillway's envelopes.

pub mod frozen;
pub mod invent;
pub mod samples;
