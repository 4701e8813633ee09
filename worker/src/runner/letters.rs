//! Reads a redrive's dead letters for one task, on a thread of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::Duration;

use rillway_engine::runtime::{Letter, LetterPlace, LetterSorter};
use rillway_log::{ConsumerOptions, Log, LogError};
use rillway_proto::TaskId;
use rillway_proto::cluster::Redrive;
use rillway_record::RecordBuffer;
use tokio::sync::Notify;

use crate::application::Application;

const RECORDS_PER_FETCH: usize = 1024;
const PREFETCH_BYTES: usize = 1 << 20;
const IDLE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

enum Message {
    /// There may be none, which lets the thread notice that the task has gone.
    Letters(Vec<Letter>),
    Trouble(String),
    End,
}

/// The task's end of the thread. At most two fetches are on their way.
pub(super) struct Letters {
    pub waiting: VecDeque<Letter>,
    pub trouble: Option<String>,
    pub has_ended: bool,
    inbox: Receiver<Message>,
}

impl Letters {
    pub fn start(app: &Application, task: TaskId, redrive: Redrive, next: LetterPlace, wake: Arc<Notify>) -> Self {
        let sorter = LetterSorter {
            program: app.program.clone(),
            sub_topology: task.sub_topology as usize,
            partition: task.partition,
            application: app.letter_writer().application,
            rebuilt_in: app.spec.rebuilt_in,
            reset_in: app.spec.reset_in,
        };
        let ((outbox, inbox), log) = (mpsc::sync_channel(1), app.log.clone());
        let mut reader = Reader { log, sorter, redrive, next, outbox, wake };
        let spawned = thread::Builder::new().name("letters".into()).spawn(move || {
            while let Err(error) = reader.read()
                && reader.send(Message::Trouble(format!("cannot read its dead letters: {error}")))
            {
                thread::sleep(RETRY);
            }
        });
        let trouble = spawned.err().map(|error| format!("cannot start a thread: {error}"));
        Self { waiting: VecDeque::new(), trouble, has_ended: false, inbox }
    }

    /// Takes the next letters once the last are fed. Gives `false` if the thread has died.
    pub fn receive(&mut self) -> bool {
        while self.waiting.is_empty() && !self.has_ended {
            match self.inbox.try_recv() {
                Ok(Message::Letters(letters)) => (self.waiting, self.trouble) = (letters.into(), None),
                Ok(Message::Trouble(trouble)) => self.trouble = Some(trouble),
                Ok(Message::End) => self.has_ended = true,
                Err(error) => return error == TryRecvError::Empty,
            }
        }
        true
    }
}

struct Reader {
    log: Arc<dyn Log>,
    sorter: LetterSorter,
    redrive: Redrive,
    next: LetterPlace,
    outbox: SyncSender<Message>,
    wake: Arc<Notify>,
}

impl Reader {
    /// Says whether the task is still there.
    fn send(&self, message: Message) -> bool {
        self.outbox.send(message).inspect(|()| self.wake.notify_one()).is_ok()
    }

    fn read(&mut self) -> Result<(), LogError> {
        let thread = thread::current();
        let waker = Arc::new(move || thread.unpark());
        let options =
            ConsumerOptions { name: "rillway-redrive".into(), prefetch_bytes: PREFETCH_BYTES, partitions: 1, waker };
        let mut consumer = self.log.consumer(options)?;
        for (place, offsets) in
            self.redrive.letters.iter().filter(|(place, _)| place.partition >= self.next.0).collect::<Vec<_>>()
        {
            // Retention may have taken some since the redrive began.
            let start = self.log.bounds(std::slice::from_ref(place))?[0].start.max(offsets.start);
            let mut position = if place.partition == self.next.0 { start.max(self.next.1) } else { start };
            consumer.assign(place, position)?;
            while position < offsets.end {
                let (fetched, mut within) = (consumer.fetch(place, RECORDS_PER_FETCH)?, RecordBuffer::default());
                fetched.records.iter().filter(|(at, _)| offsets.contains(at)).for_each(|(at, it)| within.push(*at, it));
                if !self.send(Message::Letters(self.sorter.pick(place.partition, &within, self.next))) {
                    return Ok(());
                } else if fetched.position <= position {
                    thread::park_timeout(IDLE);
                }
                position = position.max(fetched.position);
                self.next = self.next.max((place.partition, position, 0));
            }
            consumer.unassign(place)?;
        }
        self.send(Message::End);
        Ok(())
    }
}
