use rillway_record::{Offset, TopicPartition};

/// Why a call to the log failed. Variants are named for the recovery that they need. After any error a producer is
/// discarded.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LogError {
    /// Nothing is wrong with the request; try it again later.
    #[error("{0}")]
    Unavailable(String),
    #[error("topic `{0}` does not exist")]
    UnknownTopic(String),
    /// The records at this offset were deleted or never written.
    #[error("offset {offset} is outside {place}: its records were deleted, or the topic was recreated")]
    OutOfRange { place: TopicPartition, offset: Offset },
    /// The same request will fail again until someone changes something.
    #[error("{0}")]
    Refused(String),
    /// The transaction did not commit.
    #[error("the transaction was aborted: {0}")]
    Aborted(String),
    /// Only fencing the producer settles whether the transaction committed.
    #[error("it is unknown whether the transaction committed: {0}")]
    OutcomeUnknown(String),
    /// The producer's id has been fenced, and its tasks belong to someone else.
    #[error("the producer was fenced: {0}")]
    Fenced(String),
}
