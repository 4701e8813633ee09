//! A token, and how its lifetime is told from what an issuer or a command gives.

use std::io::Read;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rillway_record::time;
use serde_json::Value;

/// The longest that an issuer or a command may take.
pub const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 64 << 10;
/// For a token that does not say when it expires. It is short, since a signed address, as MSK takes, expires with the
/// credentials behind it.
const ASSUMED_LIFE: Duration = Duration::from_secs(120);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

/// It is a secret, so nothing prints it, and no error has a part of it.
pub struct Token {
    value: String,
    expires: Instant,
}

impl Token {
    /// Reads a bare token, or OAuth's JSON with `access_token` and perhaps `expires_in`.
    pub fn parse(answer: &str) -> Result<Self, String> {
        let answer = answer.trim_start_matches('\u{feff}').trim();
        let fields: Value = match answer.starts_with('{') {
            true => serde_json::from_str(answer).map_err(|_| "its answer is not valid JSON")?,
            false => serde_json::json!({"access_token": answer}),
        };
        let value = fields["access_token"].as_str().ok_or("its answer has no `access_token`")?;
        if value.is_empty() {
            return Err("its answer is empty".into());
        } else if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("its answer is not one token, since it has spaces, several lines or more than ASCII".into());
        }
        // Some issuers put the number in quotes.
        let stated = fields["expires_in"].as_f64().or_else(|| fields["expires_in"].as_str()?.parse().ok());
        let claimed = expiry_claim(value).map(|at| at - time::now() as f64 / 1000.0);
        let life = match [stated, claimed].into_iter().flatten().reduce(f64::min) {
            None => ASSUMED_LIFE,
            Some(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(LONGEST_LIFE.as_secs_f64())),
            Some(_) => return Err("its token has expired; check this host's clock".into()),
        };
        Ok(Self { value: value.into(), expires: Instant::now() + life })
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn time_left(&self) -> Duration {
        self.expires.saturating_duration_since(Instant::now())
    }
}

/// The `exp` of a JWT, in seconds since 1970.
fn expiry_claim(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}

pub fn read_answer(answer: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    answer.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_ANSWER_BYTES {
        return Err(format!("its answer is over the limit of {MAX_ANSWER_BYTES} bytes"));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_life_is_the_least_that_the_answer_or_the_token_states() {
        let jwt = |life: i64| {
            format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{}}}"#, time::now() / 1000 + life)))
        };
        let minutes = |answer: &str| Token::parse(answer).map(|token| (token.time_left().as_secs() + 30) / 60);
        assert_eq!(minutes("\u{feff}opaque\r\n"), Ok(2));
        assert_eq!(minutes(&jwt(600)), Ok(10));
        assert_eq!(minutes(r#"{"access_token": "opaque", "expires_in": "900"}"#), Ok(15));
        assert_eq!(minutes(&format!(r#"{{"access_token": "{}", "expires_in": 900}}"#, jwt(300))), Ok(5));
        assert_eq!(minutes(r#"{"access_token": "opaque", "expires_in": 1e300}"#), Ok(24 * 60));
        for wrong in [&jwt(-5), "", "hunter2\nhunter2", "{hunter2", r#"{"token": "hunter2"}"#] {
            assert!(!minutes(wrong).unwrap_err().contains("hunter2"));
        }
    }
}
