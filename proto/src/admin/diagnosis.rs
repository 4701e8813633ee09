//! How an application fares, and why.
