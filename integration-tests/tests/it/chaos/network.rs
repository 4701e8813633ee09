//! Proxies on loopback, through which one process's links can be cut, reset or delayed.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Coordinators,
    Brokers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// Nothing passes. What was sent arrives afterwards, as TCP's retransmissions would.
    Cut,
    /// Requests pass, and their answers are held.
    Mute,
    /// Connections are closed, and what they held is lost.
    Reset,
    Delay(Duration),
}

/// Dropping it closes its ports.
#[derive(Default)]
pub struct Network {
    shared: Arc<Shared>,
    proxies: Vec<Arc<Proxy>>,
}

#[derive(Default)]
struct Shared {
    rule: Mutex<Option<Arc<Rule>>>,
    rule_changed: Condvar,
    was_hit: AtomicBool,
    closed: AtomicBool,
}

struct Proxy {
    link: Link,
    front: SocketAddr,
    back: SocketAddr,
    /// For each broker, how its own address and its proxy's are written in Kafka's answers.
    renames: Vec<[Vec<u8>; 2]>,
    request_bytes: AtomicU64,
}

pub struct Rule {
    pub process: u32,
    /// By which it calls itself to the brokers.
    pub client_id: String,
    /// The proxy in front of the process, if it has one.
    pub front: Option<SocketAddr>,
    pub links: Vec<Link>,
    pub harm: Harm,
}

struct Connection {
    shared: Arc<Shared>,
    proxy: Arc<Proxy>,
    client_port: u16,
    /// The start of its first request.
    greeting: OnceLock<Vec<u8>>,
    /// A process, and whether the connection is its.
    known_owner: Mutex<Option<(u32, bool)>>,
}

impl Network {
    /// Gives the addresses that stand for `addresses`. Both are lists with commas.
    pub fn proxy(&mut self, link: Link, addresses: &str) -> String {
        let open = |back: &str| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            (listener.local_addr().unwrap(), back.parse::<SocketAddr>().unwrap(), listener)
        };
        let opened: Vec<_> = addresses.split(',').map(open).collect();
        // Clients go where the brokers' answers send them. There, a port follows its host.
        let written = |at: &SocketAddr| [at.ip().to_string().as_bytes(), &u32::from(at.port()).to_be_bytes()].concat();
        let renames: Vec<_> = opened.iter().map(|(front, back, _)| [written(back), written(front)]).collect();
        let fronts: Vec<_> = opened.iter().map(|(front, ..)| front.to_string()).collect();
        for (front, back, listener) in opened {
            let proxy = Arc::new(Proxy { link, front, back, renames: renames.clone(), request_bytes: 0.into() });
            self.proxies.push(proxy.clone());
            let shared = self.shared.clone();
            thread::spawn(move || {
                for client in listener.incoming().take_while(|_| !shared.closed.load(Relaxed)).flatten() {
                    let Ok(peer) = client.peer_addr() else { continue };
                    let (shared, proxy) = (shared.clone(), proxy.clone());
                    let (greeting, known_owner) = Default::default();
                    let connection = Connection { shared, proxy, client_port: peer.port(), greeting, known_owner };
                    thread::spawn(move || connection.serve(&client));
                }
            });
        }
        fronts.join(",")
    }

    /// Harms the connections that a process makes, and those to it. It replaces any earlier harm.
    pub fn harm(&self, rule: Rule) {
        *self.shared.rule.lock().unwrap() = Some(Arc::new(rule));
        self.shared.rule_changed.notify_all();
    }

    /// Whether a harm has met any traffic since the network was last healed.
    pub fn was_hit(&self) -> bool {
        self.shared.was_hit.load(Relaxed)
    }

    /// Says whether the harm met any traffic.
    pub fn heal(&self) -> bool {
        *self.shared.rule.lock().unwrap() = None;
        self.shared.rule_changed.notify_all();
        self.shared.was_hit.swap(false, Relaxed)
    }

    /// The bytes that each broker was sent since the last call.
    pub fn take_broker_traffic(&self) -> Vec<u64> {
        let brokers = self.proxies.iter().filter(|proxy| proxy.link == Link::Brokers);
        brokers.map(|proxy| proxy.request_bytes.swap(0, Relaxed)).collect()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.heal();
        self.shared.closed.store(true, Relaxed);
        self.proxies.iter().for_each(|proxy| drop(TcpStream::connect(proxy.front)));
    }
}

impl Connection {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(self.proxy.back)?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let carry = |from: &TcpStream, to: &TcpStream, answers| {
            _ = self.carry(from, to, answers);
            [from, to].iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
        };
        thread::scope(|scope| {
            scope.spawn(|| carry(client, &server, false));
            carry(&server, client, true);
        });
        Ok(())
    }

    fn carry(&self, from: &TcpStream, mut to: &TcpStream, answers: bool) -> io::Result<()> {
        let (mut from, mut buffer) = (BufReader::new(from), vec![0; 64 << 10]);
        loop {
            let read = if answers && self.proxy.link == Link::Brokers {
                self.read_answer(&mut from, &mut buffer)
            } else {
                from.read(&mut buffer)
            };
            if !answers {
                self.greeting.get_or_init(|| buffer[..32].into());
            }
            // A cut hides the end of a connection too.
            let (true, length @ 1..) = (self.lets_pass(answers), read?) else { return Ok(()) };
            to.write_all(&buffer[..length])?;
            self.proxy.request_bytes.fetch_add(if answers { 0 } else { length as u64 }, Relaxed);
        }
    }

    fn read_answer(&self, from: &mut impl Read, buffer: &mut Vec<u8>) -> io::Result<usize> {
        from.read_exact(&mut buffer[..4])?;
        let length = 4 + u32::from_be_bytes(buffer[..4].try_into().unwrap()) as usize;
        buffer.resize(buffer.len().max(length), 0);
        from.read_exact(&mut buffer[4..length])?;
        // Brokers are listed at the start of an answer.
        let head = &mut buffer[..length.min(256)];
        for [own, proxied] in &self.proxy.renames {
            if let Some(at) = head.windows(own.len()).position(|found| found == own) {
                head[at..at + own.len()].copy_from_slice(proxied);
            }
        }
        Ok(length)
    }

    fn lets_pass(&self, is_answer: bool) -> bool {
        while let Some(rule) = self.rule() {
            match rule.harm {
                Harm::Reset => return false,
                Harm::Mute if !is_answer => break,
                Harm::Delay(delay) => {
                    thread::sleep(delay);
                    break;
                }
                Harm::Cut | Harm::Mute => {
                    let stands = |now: &mut Option<Arc<Rule>>| now.as_ref().is_some_and(|now| Arc::ptr_eq(now, &rule));
                    drop(self.shared.rule_changed.wait_while(self.shared.rule.lock().unwrap(), stands));
                }
            }
        }
        true
    }

    fn rule(&self) -> Option<Arc<Rule>> {
        let rule = self.shared.rule.lock().unwrap().clone().filter(|rule| rule.links.contains(&self.proxy.link))?;
        let applies = rule.front == Some(self.proxy.front) || self.comes_from(&rule);
        self.shared.was_hit.fetch_or(applies, Relaxed);
        applies.then_some(rule)
    }

    fn comes_from(&self, rule: &Rule) -> bool {
        let Some(greeting) = self.greeting.get() else { return false };
        if self.proxy.link == Link::Brokers {
            // The client's id follows a request's size, kind, version and number, and its own length.
            return greeting.get(14..).is_some_and(|id| id.starts_with(rule.client_id.as_bytes()));
        }
        let mut known = self.known_owner.lock().unwrap();
        known.take_if(|(process, _)| *process != rule.process);
        let is_its =
            || greeting.starts_with(b"POST /internal/") && owns(rule.process, self.client_port, self.proxy.front);
        known.get_or_insert_with(|| (rule.process, is_its())).1
    }
}

/// Whether the process has the connection from `port` to `target`. Reading `/proc/net/tcp` instead
/// would take longer than a coordinator waits for an answer.
fn owns(process: u32, port: u16, target: SocketAddr) -> bool {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    // SAFETY: the descriptor is new, and checked before it is used.
    let mut kernel = unsafe {
        let socket = libc::socket(libc::AF_NETLINK, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, libc::NETLINK_SOCK_DIAG);
        assert!(socket >= 0, "the proxy needs Linux's sock_diag");
        File::from_raw_fd(socket)
    };
    // As in sock_diag(7): `nlmsghdr`, and `inet_diag_req_v2` for any state, interface and cookie.
    let loopback = [&[127, 0, 0, 1][..], &[0; 12]].concat();
    let header = [&72u32.to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &1u16.to_ne_bytes(), &[0; 8]].concat();
    let kind = [libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0, 255, 255, 255, 255];
    let ends = [&port.to_be_bytes()[..], &target.port().to_be_bytes(), &loopback, &loopback].concat();
    kernel.write_all(&[&header[..], &kind, &ends, &[0; 4], &[255; 8]].concat()).unwrap();
    let mut answer = [0; 1024];
    let length = kernel.read(&mut answer).unwrap();
    let is_found = length >= 88 && answer[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    let socket = format!("socket:[{}]", u32::from_ne_bytes(answer[84..88].try_into().unwrap()));
    let mut files = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    is_found && files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target.as_os_str() == &*socket))
}
