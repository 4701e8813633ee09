//! Drops a value within a time limit.
//!
//! After an outage, librdkafka 2.16 may wait for ever for one of a client's threads to end. So a
//! client is destroyed on a thread of its own, which is left behind if it does not return.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::mpsc;
use std::time::Duration;

/// How long a drop waits: long enough that a process does not exit in the middle of an ordinary destruction.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Abandonable<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Abandonable<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send + 'static> Deref for Abandonable<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<T: Send + 'static> Drop for Abandonable<T> {
    fn drop(&mut self) {
        // If no thread can be started, the value leaks.
        let (value, (running, ended)) = (ManuallyDrop::new(self.0.take()), mpsc::channel::<()>());
        _ = std::thread::Builder::new()
            .name("closing".into())
            .spawn(move || drop((ManuallyDrop::into_inner(value), running)));
        _ = ended.recv_timeout(TIMEOUT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its drop waits for a word, and then answers.
    struct Stubborn(mpsc::Receiver<()>, mpsc::Sender<()>);

    impl Drop for Stubborn {
        fn drop(&mut self) {
            self.0.recv().and_then(|()| self.1.send(()).map_err(|_| mpsc::RecvError)).unwrap();
        }
    }

    #[test]
    fn a_drop_that_hangs_is_left_behind_and_may_still_end() {
        let ((release, released), (answer, answered)) = (mpsc::channel(), mpsc::channel());
        drop(Abandonable::new(Stubborn(released, answer)));
        assert!(answered.try_recv().is_err());
        release.send(()).unwrap();
        answered.recv().unwrap();
    }
}
