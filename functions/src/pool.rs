//! The threads that work off one function's jobs. Each has a transport of its own, and ends when it is long idle.
//!
//! A thread makes one request for a job, and then puts it back in the queue, so a job that fails holds up no other.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rillway_expr::Call;
use rillway_plan::Function;

use crate::job::{Job, Ticket, Waker};
use crate::requests::Requests;
use crate::settings::Settings;

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Dropping it ends the threads, each after the request that it is making.
pub struct Pool(Result<Arc<Shared>, String>);

struct Shared {
    requests: Requests,
    queue: Mutex<Queue>,
    filled: Condvar,
}

/// Its length is bounded by its senders, as each node of a task has one job out at a time.
#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
    busy: usize,
    is_closed: bool,
}

impl Pool {
    pub fn new(function: &Function, settings: &Settings) -> Self {
        let shared = |requests| Arc::new(Shared { requests, queue: Mutex::default(), filled: Condvar::new() });
        Self(Requests::new(function, settings).map(shared))
    }

    pub fn send(&self, calls: Vec<Call>, waker: Waker) -> Ticket {
        let shared = match &self.0 {
            Ok(shared) => shared,
            Err(refusal) => return Ticket::refused(refusal.clone()),
        };
        let ((job, ticket), mut queue) = (Job::new(calls, waker), shared.queue.lock());
        queue.jobs.push_back(job);
        if queue.threads < shared.requests.most_at_once().min(queue.busy + queue.jobs.len()) {
            let (own, span) = (shared.clone(), tracing::Span::current());
            match std::thread::Builder::new().name("function".into()).spawn(move || span.in_scope(|| own.work())) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return Ticket::refused(format!("cannot start a thread: {error}")),
                Err(_) => {}
            }
        }
        shared.filled.notify_one();
        ticket
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for shared in self.0.iter() {
            shared.queue.lock().is_closed = true;
            shared.filled.notify_all();
        }
    }
}

impl Shared {
    fn work(&self) {
        let mut transport = None;
        while let Some(mut job) = self.next_job() {
            self.requests.advance(&mut job, &mut transport);
            let mut queue = self.queue.lock();
            queue.busy -= 1;
            if job.open.is_empty() { job.finish() } else { queue.jobs.push_back(job) }
        }
    }

    fn next_job(&self) -> Option<Job> {
        let (mut queue, idle_until) = (self.queue.lock(), Instant::now() + IDLE_TIMEOUT);
        loop {
            queue.jobs.retain(Job::is_wanted);
            let now = Instant::now();
            if queue.is_closed || (queue.jobs.is_empty() && now >= idle_until) {
                queue.threads -= 1;
                return None;
            }
            if let Some(index) = queue.jobs.iter().position(|job| job.not_before <= now) {
                queue.busy += 1;
                return queue.jobs.remove(index);
            }
            let until = queue.jobs.iter().map(|job| job.not_before).min().unwrap_or(idle_until);
            self.filled.wait_until(&mut queue, until);
        }
    }
}
