//! Calls a service as BigQuery calls its remote functions: `{"calls": [[ARG, ...], ...]}` gets `{"replies": [...]}`.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use rillway_expr::Answer;
use rillway_record::{DataError, Value, json};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::transport::{Failure, MAX_REPLY_BYTES, Transport, excerpt};

/// The longest pause that a service can ask for, so that a mistaken header cannot stop a task for hours.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Service {
    client: Client,
    address: String,
    timeout: Duration,
    header_files: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Replies<'a> {
    #[serde(borrow)]
    replies: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refusal {
    error_message: String,
}

/// An error never quotes a line, as that may be a secret.
pub fn read_headers(path: &Path) -> Result<HeaderMap, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read `{}`: {error}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    (lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')))
        .map(|(line, number)| {
            header(line).ok_or_else(|| format!("line {number} of `{}` is not `Name: value`", path.display()))
        })
        .collect()
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// The pause that a `Retry-After` header asks for, in seconds or by a date.
fn retry_after(header: &HeaderValue, now: SystemTime) -> Option<Duration> {
    let text = header.to_str().ok()?;
    let pause = match text.parse::<u64>() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    Some(pause.min(MAX_RETRY_AFTER))
}

impl Service {
    pub fn new(address: &str, timeout: Duration, header_files: Vec<PathBuf>) -> Result<Self, Failure> {
        // A redirect or a proxy would take the call, and its headers, to an address that nobody has allowed.
        let client = Client::builder().redirect(Policy::none()).no_proxy().timeout(timeout).build();
        let client = client.map_err(|error| Failure::Misconfigured(root_cause(&error)))?;
        Ok(Self { client, address: address.into(), timeout, header_files })
    }

    fn too_slow(&self) -> Failure {
        Failure::Outage(format!("its service did not answer within {:?}", self.timeout))
    }

    fn post(&self, body: Vec<u8>) -> Result<Response, Failure> {
        let mut request = self.client.post(&self.address).header(CONTENT_TYPE, "application/json");
        // They are read each time, so that a token can be replaced.
        for path in &self.header_files {
            request = request.headers(read_headers(path).map_err(Failure::Misconfigured)?);
        }
        request.body(body).send().map_err(|error| match error {
            error if error.is_timeout() => self.too_slow(),
            error => Failure::Outage(format!("its service cannot be reached: {}", root_cause(&error.without_url()))),
        })
    }

    /// The client's own timeout starts anew with each read, so a reply that trickles in would never meet it.
    fn read_body(&self, mut response: Response, deadline: Instant) -> Result<Vec<u8>, Failure> {
        let (mut body, mut chunk) = (Vec::new(), [0; 16 << 10]);
        loop {
            match response.read(&mut chunk) {
                Ok(0) => return Ok(body),
                _ if Instant::now() > deadline => return Err(self.too_slow()),
                Ok(count) => body.extend_from_slice(&chunk[..count]),
                Err(error) => return Err(Failure::Outage(format!("its reply broke off: {}", root_cause(&error)))),
            }
            if body.len() as u64 > MAX_REPLY_BYTES {
                return Err(Failure::Rejected(format!("its reply takes more than {} MiB", MAX_REPLY_BYTES >> 20)));
            }
        }
    }
}

impl Transport for Service {
    fn call(&mut self, calls: &[Vec<Value>]) -> Result<Vec<Answer>, Failure> {
        let mut body = br#"{"calls":"#.to_vec();
        let all = Value::List(calls.iter().map(|arguments| Value::from(arguments.clone())).collect());
        json::write(&all, &mut body).map_err(|error| Failure::Rejected(error.to_string()))?;
        body.push(b'}');
        let (deadline, response) = (Instant::now() + self.timeout, self.post(body)?);
        let (status, said) = (response.status(), format!("its service answered {}", response.status()));
        match status.as_u16() {
            200..300 => {}
            400 | 413 | 422 => {
                let refusal = serde_json::from_slice::<Refusal>(&self.read_body(response, deadline)?);
                let detail = refusal.map(|it| format!(": {}", excerpt(&it.error_message, 300))).unwrap_or_default();
                return Err(Failure::Rejected(said + &detail));
            }
            300..400 => return Err(Failure::Misconfigured(said + ", and redirects are not followed")),
            401 | 403 => return Err(Failure::Misconfigured(said + "; --http-headers gives it a login")),
            408 | 429 | 500.. => {
                let pause = response.headers().get(RETRY_AFTER).and_then(|it| retry_after(it, SystemTime::now()));
                return Err(Failure::Busy(said, pause.unwrap_or_default()));
            }
            _ => return Err(Failure::Misconfigured(said)),
        }
        let body = self.read_body(response, deadline)?;
        let Replies { replies } = serde_json::from_slice(&body).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Failure::Outage(format!("its service did not answer with {{\"replies\": [...]}} (at {place})"))
        })?;
        if replies.len() != calls.len() {
            return Err(Failure::Outage(format!(
                "its service gave {} replies to {} calls",
                replies.len(),
                calls.len()
            )));
        }
        Ok(replies
            .iter()
            .map(|reply| json::parse(reply.get()).map_err(|it: DataError| it.within("its reply")))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(10);
        for (header, seconds) in [
            ("7", Some(7)),
            ("86400", Some(60)),
            ("Thu, 01 Jan 1970 00:00:30 GMT", Some(20)),
            ("Thu, 01 Jan 1970 00:00:05 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(
                retry_after(&HeaderValue::from_static(header), now),
                seconds.map(Duration::from_secs),
                "{header}"
            );
        }
    }
}
