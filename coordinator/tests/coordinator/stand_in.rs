//! A worker that speaks the protocol and has real producers, but processes nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::rt::task::JoinHandle;
use actix_web::{App, HttpServer, rt, web};
use rillway_log::{Log, Producer, ProducerOptions, Transaction};
use rillway_proto::cluster::{
    Assignment, CoordinatorReply, Heartbeat, Phase, Registration, RegistrationReply, Revision, Role, TaskFigures,
    TaskReport, WORKER_ROUTE, WorkerRequest,
};
use rillway_proto::query::{Keys, Page, QUERY_ROUTE, StoreAnswer, StoreQuery};
use rillway_proto::release::FormatLevel;
use rillway_proto::wire::{self, Peer};
use rillway_proto::{AppId, ProducerId, WorkerId};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(20);

type Producers = BTreeMap<AppId, (ProducerId, Box<dyn Producer>)>;

pub struct StandIn {
    pub welcome: RegistrationReply,
    pub producers: RefCell<Producers>,
    pub assignment: RefCell<Assignment>,
    /// While frozen it sends no heartbeat, but keeps its watch open.
    pub frozen: Cell<bool>,
    pub expelled: Cell<bool>,
    loops: RefCell<Vec<JoinHandle<()>>>,
    leader: RefCell<String>,
    peer: Peer,
}

pub fn registration(name: &str) -> Registration {
    let (worker, address) = (WorkerId(name.into()), "127.0.0.1:1".into());
    Registration {
        worker,
        address,
        threads: 1,
        rack: None,
        holds: vec![FormatLevel::CURRENT.as_held()],
        embedded_log_key: None,
    }
}

pub async fn call(coordinator: &str, request: WorkerRequest) -> CoordinatorReply {
    Peer::new().call(coordinator, WORKER_ROUTE, &request, Duration::from_secs(30)).await.unwrap()
}

impl StandIn {
    pub async fn start(name: &str, coordinator: &str, log: &Arc<dyn Log>) -> Rc<Self> {
        let registration = Registration { address: serve_rows(), ..registration(name) };
        let reply = call(coordinator, WorkerRequest::Register(registration)).await;
        let CoordinatorReply::Registered(welcome) = reply else { panic!("{reply:?}") };
        let worker = Rc::new(Self {
            welcome,
            producers: RefCell::default(),
            assignment: RefCell::default(),
            frozen: Cell::new(false),
            expelled: Cell::new(false),
            loops: RefCell::default(),
            leader: RefCell::new(coordinator.into()),
            peer: Peer::new(),
        });
        worker.loops.replace(vec![rt::spawn(worker.clone().beat(log.clone())), rt::spawn(worker.clone().watch())]);
        worker
    }

    /// Closes its connections without a word. Its producers live on, as a zombie's would.
    pub fn kill(&self) {
        self.loops.take().iter().for_each(JoinHandle::abort);
    }

    async fn ask(&self, request: WorkerRequest) -> Option<CoordinatorReply> {
        let asked = self.leader.borrow().clone();
        match self.peer.call(&asked, WORKER_ROUTE, &request, Duration::from_secs(30)).await {
            Ok(CoordinatorReply::NotLeader { leader: Some(leader) }) => drop(self.leader.replace(leader)),
            Ok(CoordinatorReply::NotLeader { leader: None }) | Err(_) => {
                self.leader.replace(fastrand::choice(&self.welcome.coordinators).unwrap().clone());
            }
            Ok(CoordinatorReply::Expelled) => self.expelled.set(true),
            Ok(reply) => return Some(reply),
        }
        sleep(PAUSE).await;
        None
    }

    async fn watch(self: Rc<Self>) {
        while !self.expelled.get() {
            let known: Revision = self.assignment.borrow().revision;
            self.ask(WorkerRequest::Watch { incarnation: self.welcome.incarnation, known }).await;
            if self.frozen.get() {
                sleep(PAUSE).await;
            }
        }
    }

    async fn beat(self: Rc<Self>, log: Arc<dyn Log>) {
        for sequence in 1.. {
            sleep(PAUSE).await;
            if !self.frozen.get()
                && let Some(CoordinatorReply::Assigned(assignment)) = self.ask(self.heartbeat(sequence)).await
            {
                for spec in &assignment.specs {
                    let id = ProducerId { incarnation: self.welcome.incarnation, generation: sequence };
                    let transaction = Transaction {
                        id: id.transactional_id(self.welcome.cluster),
                        group: spec.layout().settings.application.clone(),
                        timeout: Duration::from_secs(60),
                    };
                    let options = ProducerOptions {
                        name: "stand-in".into(),
                        transaction: Some(transaction),
                        buffer_bytes: 1 << 20,
                    };
                    self.producers.borrow_mut().insert(spec.id, (id, log.producer(options).unwrap()));
                }
                self.assignment.replace(assignment);
            }
        }
    }

    pub fn heartbeat(&self, sequence: u64) -> WorkerRequest {
        let producers = self.producers.borrow();
        let mut tasks = Vec::new();
        for (task, role) in &self.assignment.borrow().tasks {
            let phase = match *role {
                Role::Standby => Phase::Standby { producer: producers[&task.app].0, warm: true },
                Role::Active { epoch, .. } => Phase::Running { epoch },
                Role::Release { epoch, .. } => Phase::Released { epoch },
            };
            let figures = TaskFigures { processed: 5, lag: Some(2), ..TaskFigures::default() };
            tasks.push(TaskReport {
                task: *task,
                phase,
                at_rest: false,
                trouble: None,
                figures,
                detail: Default::default(),
            });
        }
        WorkerRequest::Heartbeat(Heartbeat {
            cluster: self.welcome.cluster,
            incarnation: self.welcome.incarnation,
            sequence,
            leaving: false,
            producers: producers.values().map(|(id, _)| *id).collect(),
            apps: producers.keys().copied().collect(),
            tasks,
            memory_usage: Default::default(),
        })
    }
}

/// Every partition `P` of every store has the rows `P-0`, `P-1` and `P-2`. The first query is
/// turned away, as by a worker that is still restoring.
fn serve_rows() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = |was_asked: web::Data<Cell<bool>>, body: web::Bytes| async move {
        let query: StoreQuery = wire::receive(&body).unwrap();
        let names = (0..3).map(|row| format!("{}-{row}", query.partition));
        let mut rows: Vec<_> = names.map(|name| (name.clone().into_bytes(), format!("{name:?}"))).collect();
        rows.retain(|(place, _)| !matches!(&query.paging.start, Bound::Included(start) if place < start));
        rows.retain(|(place, _)| !matches!(&query.selection.keys, Keys::One(key) if key.as_bytes() != place));
        let next =
            rows.split_off(rows.len().min(query.paging.max_rows as usize)).first().map(|(place, _)| place.clone());
        let rows = StoreAnswer::Rows { page: Page { rows, next, position: Vec::new() }, lag: None };
        wire::reply(&body, &if was_asked.replace(true) { rows } else { StoreAnswer::NotHere })
    };
    let app = move || App::new().app_data(web::Data::new(Cell::new(false))).route(QUERY_ROUTE, web::post().to(answer));
    rt::spawn(HttpServer::new(app).workers(1).disable_signals().listen(listener).unwrap().run());
    address
}
