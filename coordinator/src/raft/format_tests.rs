//! Every envelope that a cluster stores or sends. All are here, as nothing else sees Raft's own.

use rillway_fuzz::frozen::check;
use rillway_proto::cluster::{CoordinatorReply, WorkerRequest};
use rillway_proto::query::{StoreAnswer, StoreQuery};
use rillway_proto::release::{PlanReply, PlanRequest, RowsReply, RowsRequest};
use rillway_state::Checkpoint;

use super::network::{RaftReply, RaftRequest};
use super::stored::{Applied, Entry, EntryId, Identity, Vote};
use crate::members::{JoinReply, JoinRequest, Membership, MembershipRequest};

#[test]
fn released_envelopes_read_as_they_did_and_later_ones_are_refused() {
    let written = [
        check::<Identity>("raft-identity"),
        check::<EntryId>("raft-log-start"),
        check::<Vote>("raft-vote"),
        check::<Entry>("raft-entry"),
        check::<Applied>("raft-snapshot"),
        check::<RaftRequest>("raft-request"),
        check::<RaftReply>("raft-reply"),
        check::<JoinRequest>("join-request"),
        check::<JoinReply>("join-reply"),
        check::<MembershipRequest>("membership-request"),
        check::<Membership>("membership"),
        check::<WorkerRequest>("worker-request"),
        check::<CoordinatorReply>("coordinator-reply"),
        check::<StoreQuery>("store-query"),
        check::<StoreAnswer>("store-answer"),
        check::<PlanRequest>("plan-request"),
        check::<PlanReply>("plan-reply"),
        check::<RowsRequest>("rows-request"),
        check::<RowsReply>("rows-reply"),
        check::<Checkpoint>("checkpoint"),
    ]
    .concat();
    assert!(written.is_empty(), "these fixtures were missing, and are now written: {written:?}");
}
