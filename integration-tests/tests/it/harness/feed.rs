//! Keeps records flowing while a test breaks things.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Process;

const PAUSE: Duration = Duration::from_millis(10);

/// Trickles lines into a `produce TOPIC -`.
pub struct Feed {
    producer: Process,
    stop: Sender<()>,
    writer: JoinHandle<usize>,
}

impl Feed {
    pub fn start(mut producer: Process, lines: impl Iterator<Item = String> + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let mut stdin = producer.stdin();
        let writer = thread::spawn(move || {
            let paced = lines.take_while(|_| stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout));
            paced.map_while(|line| writeln!(stdin, "{line}").ok()).count()
        });
        Self { producer, stop, writer }
    }

    /// Gives how many of the lines are in the topic.
    #[track_caller]
    pub fn stop(self) -> usize {
        drop(self.stop);
        let written = self.writer.join().unwrap();
        self.producer.finish().ok();
        written
    }
}
