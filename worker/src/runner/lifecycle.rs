//! A task's lifecycle on a worker, as a pure function of the role that it was given and the stage that it is in.
//!
//! A task follows its changelogs as a standby, restores the rest once it is granted, runs, and is released with a last
//! commit. A grant counts only for the producer that it names.

use rillway_proto::cluster::Role;
use rillway_proto::{Epoch, ProducerId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Another thread or version still holds the task's backends.
    Waiting,
    Following,
    Restoring(Epoch),
    Running(Epoch),
    /// The task's last work is in the commit in flight.
    Releasing(Epoch),
    Released(Epoch),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    Stay,
    Follow,
    Restore(Epoch),
    /// The task has written nothing under this grant, so it is released without a commit.
    Release(Epoch),
    /// The task is released with the next commit.
    CommitAndRelease,
    Forget,
    /// The open transaction holds work of a task that is no longer ours, so none of it may commit.
    Abort,
}

/// Decides a task's next move. `producer` is the runner's, if it has an initialised one.
pub(super) fn next(stage: Stage, role: Option<Role>, producer: Option<ProducerId>) -> Move {
    let grant = match role {
        Some(Role::Active { epoch, producer: granted }) if Some(granted) == producer => Some((epoch, false)),
        Some(Role::Release { epoch, producer: granted }) if Some(granted) == producer => Some((epoch, true)),
        _ => None,
    };
    match (stage, grant) {
        (Stage::Running(own), Some((epoch, releasing))) if own == epoch => {
            if releasing {
                Move::CommitAndRelease
            } else {
                Move::Stay
            }
        }
        (Stage::Running(_), _) => Move::Abort,
        (Stage::Releasing(_), _) => Move::Stay,
        _ if role.is_none() => Move::Forget,
        // A released grant is never taken up again, however often it is repeated.
        (Stage::Released(own), Some((epoch, _))) if own == epoch => Move::Stay,
        (_, Some((epoch, true))) => Move::Release(epoch),
        (Stage::Restoring(own), Some((epoch, _))) if own == epoch => Move::Stay,
        (Stage::Following, Some((epoch, _))) => Move::Restore(epoch),
        (Stage::Following, None) => Move::Stay,
        // What was read under another grant may be out of date, so it starts afresh.
        (Stage::Waiting | Stage::Restoring(_) | Stage::Released(_), _) => Move::Follow,
    }
}

#[cfg(test)]
mod tests {
    use rillway_proto::Incarnation;

    use super::*;

    const OURS: ProducerId = ProducerId { incarnation: Incarnation(1), generation: 2 };
    const DISCARDED: ProducerId = ProducerId { generation: 1, ..OURS };
    const ONE: Epoch = Epoch(1);
    const TWO: Epoch = Epoch(2);

    fn told(stage: Stage, role: Role) -> Move {
        next(stage, Some(role), Some(OURS))
    }

    #[test]
    fn a_task_follows_restores_runs_and_is_released() {
        let (active, release) =
            (Role::Active { epoch: ONE, producer: OURS }, Role::Release { epoch: ONE, producer: OURS });
        assert_eq!(told(Stage::Waiting, active), Move::Follow);
        assert_eq!(told(Stage::Following, active), Move::Restore(ONE));
        assert_eq!(told(Stage::Running(ONE), active), Move::Stay);
        assert_eq!(told(Stage::Running(ONE), release), Move::CommitAndRelease);
        assert_eq!(told(Stage::Restoring(ONE), release), Move::Release(ONE));
        assert_eq!(told(Stage::Released(ONE), active), Move::Stay);
        assert_eq!(told(Stage::Released(ONE), Role::Standby), Move::Follow);
        assert_eq!(next(Stage::Released(ONE), None, Some(OURS)), Move::Forget);
    }

    #[test]
    fn a_grant_to_a_discarded_producer_is_neither_run_nor_released() {
        assert_eq!(told(Stage::Following, Role::Active { epoch: ONE, producer: DISCARDED }), Move::Stay);
        assert_eq!(told(Stage::Following, Role::Release { epoch: ONE, producer: DISCARDED }), Move::Stay);
    }

    #[test]
    fn work_under_a_lost_grant_never_commits_and_a_new_grant_restores_again() {
        let later = Role::Active { epoch: TWO, producer: OURS };
        assert_eq!(told(Stage::Running(ONE), Role::Standby), Move::Abort);
        assert_eq!(told(Stage::Running(ONE), later), Move::Abort);
        assert_eq!(next(Stage::Running(ONE), None, Some(OURS)), Move::Abort);
        assert_eq!(told(Stage::Restoring(ONE), later), Move::Follow);
    }
}
