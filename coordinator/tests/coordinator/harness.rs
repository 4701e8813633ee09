use std::fmt::Debug;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rillway_coordinator::{Coordinator, CoordinatorConfig};
use rillway_log::{Committed, EmbeddedLog, Log, Producer, ProducerOptions, Transaction};
use rillway_proto::admin::{
    AdminClient, AdminError, AppState, AppStatus, Base64, ErrorKind, NewTopic, Produce, Submission, TopologySource,
    WireRecord,
};
use rillway_record::{Offset, Outbox, Partition, RawRecord, Route, TopicPartition};
use tempfile::TempDir;

/// Long enough that no test sees a lease end unless it waits for that.
pub const LONG_LEASE: Duration = Duration::from_secs(120);
/// The leader's chores come round every few leases.
pub const SHORT_LEASE: Duration = Duration::from_millis(200);

pub struct Site {
    pub log: Arc<dyn Log>,
    pub lease: Duration,
    pub folder: TempDir,
}

pub fn run(test: impl Future<Output = ()>) {
    actix_web::rt::System::new().block_on(test);
}

impl Site {
    /// Coordinators share the embedded log as if it were Kafka.
    pub fn new(lease: Duration) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { log: Arc::new(EmbeddedLog::open(folder.path().join("log")).unwrap()), lease, folder }
    }

    pub fn config(&self, name: impl AsRef<Path>, join: &[&str]) -> CoordinatorConfig {
        CoordinatorConfig {
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
            advertise: None,
            access: Default::default(),
            peers: Vec::new(),
            data_dir: self.folder.path().join(name),
            join: join.iter().map(|address| address.to_string()).collect(),
            log: self.log.clone(),
            brokers: Some("the test's log".into()),
            lease: self.lease,
        }
    }

    pub async fn start(&self, name: &str, join: &[&str]) -> (Coordinator, AdminClient) {
        let coordinator = Coordinator::start(self.config(name, join)).await.unwrap();
        let admin = AdminClient::new([coordinator.address()]).unwrap();
        (coordinator, admin)
    }

    pub fn producer(&self, id: String, group: &str) -> Box<dyn Producer> {
        let transaction = Transaction { id, group: group.into(), timeout: Duration::from_secs(60) };
        let options = ProducerOptions { name: "test".into(), transaction: Some(transaction), buffer_bytes: 1 << 20 };
        self.log.producer(options).unwrap()
    }

    /// Writes `records` to partition 0 of `topic`, and commits `offset` there for `group`.
    pub fn write_and_commit(&self, group: &str, topic: &str, records: usize, offset: Option<i64>) {
        let mut producer = self.producer(uuid::Uuid::new_v4().to_string(), group);
        let mut outbox = Outbox::default();
        for _ in 0..records {
            outbox.push(&topic.into(), Route::To(Partition(0)), RawRecord::new(Some(b"k"), Some(b"v"), 1));
        }
        producer.send(&outbox).unwrap();
        let commit = offset.map(|offset| (first(topic), Committed { offset: Offset(offset), metadata: String::new() }));
        producer.commit(commit.as_slice()).unwrap();
    }
}

pub fn first(topic: &str) -> TopicPartition {
    TopicPartition::new(topic, Partition(0))
}

/// Reads `NAME-in`, repartitions, counts in the store `totals`, and writes `NAME-out`.
pub fn counting(name: &str) -> String {
    format!(
        "application: {name}
sources:
  input: {{stream: {name}-in}}
pipelines:
  counted:
    from: input
    steps:
      - group_by: value.user
      - count: {{store: totals}}
    to: {{topic: {name}-out, value_format: long}}
"
    )
}

pub fn submission(text: &str) -> Submission {
    Submission::of(TopologySource::Yaml { text: text.into(), file_name: "app.yaml".into(), files: Default::default() })
}

/// Submits [`counting`] on two partitions, which makes four tasks.
pub async fn submit_counting(admin: &AdminClient, name: &str) {
    admin.create_topic(&NewTopic::new(format!("{name}-in"), 2)).await.unwrap();
    admin.submit(&submission(&counting(name))).await.unwrap();
}

pub fn keyed(keys: impl IntoIterator<Item = impl ToString>, timestamp: i64) -> Produce {
    let record = |key: String| WireRecord {
        key: Some(Base64(key.into_bytes())),
        value: Some(Base64(b"{}".to_vec())),
        timestamp,
        headers: Vec::new(),
    };
    Produce { records: keys.into_iter().map(|key| record(key.to_string())).collect() }
}

/// Looks until what it sees is good.
pub async fn until<T: Debug>(mut look: impl AsyncFnMut() -> T, is_good: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look().await;
        if is_good(&seen) {
            return seen;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "still {seen:#?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Waits until the application runs, with these owners in any order.
pub async fn until_run_by(admin: &AdminClient, name: &str, expected: &str) -> AppStatus {
    let is_good = |status: &AppStatus| {
        let mut owners: Vec<_> = status.tasks.iter().flat_map(|task| &task.owner).map(|owner| &*owner.0).collect();
        owners.sort();
        status.summary.state == AppState::Running && status.summary.moving == 0 && owners.concat() == expected
    };
    until(async || admin.application(name).await.unwrap(), is_good).await
}

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T, AdminError>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == Some(kind) && error.to_string().contains(words), "{error:?}");
}
