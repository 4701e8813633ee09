//! Logins by OAUTHBEARER.
//!
//! librdkafka would ask for a token for each client, and only while that client is polled. A process has many clients,
//! and some are never polled. So one thread renews one token halfway through its life, and hands it to every client.
//! A client shows it when it next connects, or when a broker has it log in again.

mod command;
mod issuer;
mod settings;
mod token;

use std::collections::HashSet;
use std::ffi::{CString, c_char};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::bindings::*;
use rillway_record::time;

pub(super) use self::settings::{Settings, own_name};
use self::token::Token;
use super::native::ErrorBuffer;

/// The shortest time between two requests for a token.
const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// The longest time between two requests while they fail.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(10);
/// The longest time between two renewals.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The life of each token, as librdkafka is told it. It uses that only to ask for the next, which it never needs to.
const NOMINAL_LIFE_MS: i64 = 24 * 3_600_000;

/// The token that the clients of a process share.
pub(super) struct Login {
    settings: Settings,
    state: Mutex<State>,
    attempted: Condvar,
}

#[derive(Default)]
struct State {
    is_renewing: bool,
    token: Option<Token>,
    /// Why the last request for a token failed.
    failure: Option<String>,
    clients: HashSet<Handle>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Handle(*mut rd_kafka_t);

// SAFETY: librdkafka's calls on an instance are thread-safe.
unsafe impl Send for Handle {}

/// A client gets each new token until this is dropped.
pub(super) struct Subscription(Arc<Login>, Handle);

impl Login {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, state: Mutex::default(), attempted: Condvar::new() })
    }

    /// Gives a client the token, and all that follow it. The first call waits for the first token.
    ///
    /// # Safety
    /// `client` outlives the subscription.
    pub unsafe fn subscribe(self: &Arc<Self>, client: *mut rd_kafka_t) -> Result<Subscription, String> {
        let mut state = self.state.lock();
        if !state.is_renewing {
            let login = Arc::downgrade(self);
            let thread = std::thread::Builder::new().name("kafka-login".into());
            thread.spawn(move || keep_renewing(&login)).map_err(|error| error.to_string())?;
            state.is_renewing = true;
        }
        self.attempted.wait_while(&mut state, |state| state.token.is_none() && state.failure.is_none());
        let Some(token) = &state.token else { return Err(state.failure.clone().unwrap_or_default()) };
        self.hand_over(token, Handle(client))?;
        state.clients.insert(Handle(client));
        Ok(Subscription(self.clone(), Handle(client)))
    }

    /// Why there is no new token, if the last one has expired.
    pub fn failure(&self) -> Option<String> {
        let state = self.state.lock();
        state.failure.clone().filter(|_| state.token.as_ref().is_none_or(|token| token.time_left().is_zero()))
    }

    /// Gets a token, and gives the time until the next is due.
    fn renew(&self) -> Duration {
        let (began, fetched) = (Instant::now(), self.settings.fetch());
        let mut state = self.state.lock();
        let handed = fetched.and_then(|token| {
            state.clients.iter().try_for_each(|client| self.hand_over(&token, *client))?;
            Ok(token)
        });
        let longest = match handed {
            Ok(token) => {
                tracing::debug!(seconds = token.time_left().as_secs(), "got a token for Kafka");
                (state.token, state.failure) = (Some(token), None);
                LONGEST_PAUSE
            }
            Err(cause) => {
                let failure = format!("no token for Kafka: {cause}");
                // The first failure is reported by the client that waits for it.
                if state.token.is_some() && state.failure.as_ref() != Some(&failure) {
                    tracing::warn!("{failure}; the last one is used until there is another");
                }
                state.failure = Some(failure);
                LONGEST_RETRY_PAUSE
            }
        };
        self.attempted.notify_all();
        let left = state.token.as_ref().map(Token::time_left).filter(|left| !left.is_zero());
        // The next request will take about as long as this one.
        left.map_or(4 * LEAST_PAUSE, |left| (left / 2).saturating_sub(began.elapsed()).clamp(LEAST_PAUSE, longest))
    }

    /// `client` must be one that is subscribed, or is about to be.
    fn hand_over(&self, token: &Token, client: Handle) -> Result<(), String> {
        let mut extensions: Vec<*const c_char> = self.settings.extensions.iter().map(|it| it.as_ptr()).collect();
        let (value, mut why) = (CString::new(token.value()).expect("it is visible ASCII"), ErrorBuffer::new());
        // SAFETY: the client outlives its subscription, and librdkafka copies all the strings.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                client.0,
                value.as_ptr(),
                time::now() + NOMINAL_LIFE_MS,
                c"rillway".as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                why.buffer(),
                ErrorBuffer::SIZE,
            )
        };
        if code == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(why.text()) }
    }
}

fn keep_renewing(login: &Weak<Login>) {
    while let Some(pause) = login.upgrade().map(|login| login.renew()) {
        std::thread::sleep(pause);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.state.lock().clients.remove(&self.1);
    }
}
