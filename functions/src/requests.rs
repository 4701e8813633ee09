//! Makes a job's next request, and decides what follows from the outcome.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use rillway_expr::{Answer, Call};
use rillway_plan::{Body, Function};
use rillway_record::key::KeyBytes;
use rillway_record::{DataError, FieldNames, Reader, Value};

use crate::cache::Cache;
use crate::http::Service;
use crate::job::Job;
use crate::python::Python;
use crate::settings::Settings;
use crate::signature;
use crate::transport::{Failure, Transport};

const FIRST_CALLS: usize = 32;
const MAX_CALLS: usize = 1000;
/// A request takes no further call once its arguments have this size.
const MAX_REQUEST_BYTES: usize = 1 << 20;
const HTTP_REQUESTS_AT_ONCE: usize = 16;
/// A call is at fault once it alone has killed this many processes in a row, each of which had just answered another.
const KILLS_TO_BLAME: u32 = 3;

type Opened = Option<Box<dyn Transport>>;

pub struct Requests {
    function: Function,
    settings: Settings,
    /// All threads share one client, which has a thread of its own.
    service: OnceLock<Service>,
    cache: Option<Mutex<Cache>>,
    /// How many calls have lately fitted a quarter of the timeout, and a reply of moderate size.
    calls_in_time: AtomicUsize,
    /// The arguments of a call that a process has survived.
    harmless: Mutex<Option<Vec<Value>>>,
}

impl Requests {
    pub fn new(function: &Function, settings: &Settings) -> Result<Self, String> {
        if let Some(flags) = settings.allowed().missing_flags(std::slice::from_ref(function)) {
            return Err(format!("the function `{}` can be called only on a worker that has {flags}", function.name));
        }
        Ok(Self {
            function: function.clone(),
            settings: settings.clone(),
            service: OnceLock::new(),
            cache: function.cache.map(|lifetime| Cache::new(lifetime).into()),
            calls_in_time: FIRST_CALLS.into(),
            harmless: Mutex::default(),
        })
    }

    pub fn most_at_once(&self) -> usize {
        if let Body::Http { .. } = self.function.body { HTTP_REQUESTS_AT_ONCE } else { self.settings.processes.max(1) }
    }

    /// `transport` is the thread's own. It is opened if need be, and closed after a failure.
    pub fn advance(&self, job: &mut Job, transport: &mut Opened) {
        if let Some(cache) = &self.cache {
            let (cache, now) = (cache.lock(), Instant::now());
            job.answer(|call| cache.get(&call.arguments, now).map(Ok));
        }
        let chosen = self.choose(job);
        if chosen.is_empty() {
            return;
        }
        let (name, count) = (&self.function.name, chosen.len());
        let (cause, needs_a_person) = match self.request(&chosen, job, transport) {
            Ok(answers) => return self.take(job, &chosen, answers),
            Err(Failure::Rejected(_)) if count > 1 => return job.most_calls = count / 2,
            Err(Failure::Rejected(cause)) => return self.take(job, &chosen, vec![Err(DataError::new(cause))]),
            Err(Failure::Died(cause)) if job.kills >= KILLS_TO_BLAME => {
                let error = DataError::new(format_args!("each time that it gets these arguments, {cause}"));
                return self.take(job, &chosen, vec![Err(error)]);
            }
            Err(Failure::Died(cause) | Failure::Outage(cause)) => (cause, false),
            Err(Failure::Busy(cause, pause)) => {
                job.not_before = Instant::now() + pause;
                (cause, false)
            }
            Err(Failure::Misconfigured(cause)) => (cause, true),
        };
        tracing::warn!(function = name, calls = count, ?cause, "a function has failed, and will be called again");
        // A guess may have arguments that no record turns out to have, so none may hold a record up.
        if !job.put_off_guesses() {
            job.back_off(format!("the function `{name}` fails: {cause}"), count, needs_a_person);
        }
    }

    /// The arguments for the next request. Under a cache, equal ones are sent once.
    fn choose(&self, job: &Job) -> Vec<KeyBytes> {
        let (mut seen, mut bytes) = (std::collections::HashSet::new(), 0);
        let all = job.open.iter().map(|call| &call.arguments).filter(|it| self.cache.is_none() || seen.insert(*it));
        let has_room = |arguments: &&KeyBytes| {
            bytes += arguments.len();
            bytes - arguments.len() < MAX_REQUEST_BYTES
        };
        all.take(job.most_calls.min(self.calls_in_time.load(Relaxed))).take_while(has_room).cloned().collect()
    }

    fn request(&self, chosen: &[KeyBytes], job: &mut Job, transport: &mut Opened) -> Result<Vec<Answer>, Failure> {
        let calls = chosen.iter().map(|arguments| self.decode(arguments)).collect::<Result<Vec<_>, _>>();
        let mut calls = calls.map_err(|error| Failure::Rejected(error.to_string()))?;
        let (mut opened, mut is_proven) = (transport.take().map_or_else(|| self.open(), Ok)?, false);
        // If the process dies of whatever it gets, no record is to blame.
        let is_suspect = job.has_killed && calls.len() == 1;
        let other = || job.open.iter().rfind(|call| call.arguments != chosen[0]).map(|call| &call.arguments);
        let harmless = || self.harmless.lock().clone().or_else(|| self.decode(other()?).ok());
        if let Some(harmless) = is_suspect.then(harmless).flatten() {
            // An answer shows that the process lives, even if it is a refusal, which is not the suspect's.
            match opened.call(&[harmless]) {
                Ok(_) | Err(Failure::Rejected(_)) => {}
                Err(failure) => return Err(failure).inspect_err(|_| job.kills = 0),
            }
            is_proven = true;
        }
        let (began, outcome) = (Instant::now(), opened.call(&calls));
        job.has_killed = matches!(outcome, Err(Failure::Died(_)));
        job.kills = if job.has_killed && is_proven { job.kills + 1 } else { 0 };
        let answers = outcome?;
        let fitting = calls.len() as f64 * (self.function.timeout / 4).div_duration_f64(began.elapsed());
        let limit = self.calls_in_time.load(Relaxed);
        // Much of the time of a small request is not that of its calls, so only a slow or a full one counts.
        if fitting < calls.len() as f64 || calls.len() == limit {
            self.calls_in_time.store((fitting as usize).clamp(1, MAX_CALLS.min(8 * limit)), Relaxed);
        }
        // The next reply should not be much larger than a request.
        let bytes: usize = answers.iter().flatten().map(Value::footprint).sum();
        if bytes > MAX_REQUEST_BYTES {
            self.calls_in_time.fetch_min((calls.len() * MAX_REQUEST_BYTES / bytes).max(1), Relaxed);
        }
        (*self.harmless.lock(), *transport) = (calls.pop(), Some(opened));
        Ok(answers)
    }

    fn decode(&self, arguments: &[u8]) -> Result<Vec<Value>, DataError> {
        static NO_FIELDS: std::sync::LazyLock<FieldNames> = std::sync::LazyLock::new(FieldNames::default);
        let (mut input, mut values) = (Reader(arguments), Vec::new());
        while !input.0.is_empty() {
            let value = input.value(&NO_FIELDS)?;
            let of = self.function.signature.as_ref().and_then(|(parameters, _)| parameters.get(values.len()));
            values.push(if let Some(of) = of { signature::argument(of, &value)? } else { value });
        }
        Ok(values)
    }

    fn open(&self) -> Result<Box<dyn Transport>, Failure> {
        let (Function { name, timeout, .. }, settings) = (&self.function, &self.settings);
        match &self.function.body {
            Body::Python { file, source, batch } => {
                let (interpreter, memory) =
                    (settings.python.as_deref().expect("it is allowed"), settings.python_memory);
                let python = Python { interpreter, memory, name, file, source, batch: *batch, timeout: *timeout };
                Ok(Box::new(python.start()?))
            }
            Body::Http { .. } if let Some(service) = self.service.get() => Ok(Box::new(service.clone())),
            Body::Http { address } => {
                let mut files = Vec::from_iter(settings.headers.iter().filter(|file| file.prefix.covers(address)));
                // The header of the longest prefix counts.
                files.sort_by_key(|file| file.prefix.to_string().len());
                let service = Service::new(address, *timeout, files.iter().map(|file| file.path.clone()).collect())?;
                Ok(Box::new(self.service.get_or_init(|| service).clone()))
            }
        }
    }

    /// Gives the job the answers to the arguments that were chosen.
    fn take(&self, job: &mut Job, chosen: &[KeyBytes], answers: Vec<Answer>) {
        let mut answers = answers.into_iter().map(|answer| {
            let typed = match &self.function.signature {
                Some((_, of)) => answer.and_then(|value| signature::result(of, &value)),
                None => answer,
            };
            typed.map_err(|error| error.within(format_args!("the function `{}`", self.function.name)))
        });
        if let Some(cache) = &self.cache {
            let (known, mut cache, now) =
                (HashMap::<_, _>::from_iter(chosen.iter().zip(answers)), cache.lock(), Instant::now());
            known
                .iter()
                .filter_map(|(key, it)| Some((key, it.as_ref().ok()?)))
                .for_each(|(key, it)| cache.put(key, it, now));
            job.answer(|call: &Call| known.get(&call.arguments).cloned());
        } else {
            job.answer(|_| answers.next());
        }
        job.recover();
    }
}
