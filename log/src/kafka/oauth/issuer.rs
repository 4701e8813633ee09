//! Tokens from an OIDC issuer, by OAuth's grant of client credentials.

use std::error::Error;

use reqwest::blocking::Client;
use reqwest::{Certificate, Url, header, redirect};
use serde_json::Value;

use super::token::{TIMEOUT, Token, read_answer};

/// The values of `error` that RFC 6749 defines. Nothing else of a refusal is shown, since it may repeat the request.
const ERRORS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub struct Issuer {
    pub endpoint: Url,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub authorities: Option<String>,
}

impl Issuer {
    pub fn fetch(&self) -> Result<Token, String> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(self.scope.iter().map(|scope| ("scope", scope)));
        let request = (self.client()?.post(self.endpoint.clone()))
            .basic_auth(&self.client_id, Some(&self.client_secret))
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish());
        let response = request.send().map_err(root_cause)?;
        let (status, answer) = (response.status(), read_answer(response)?);
        match serde_json::from_str::<Value>(&answer) {
            Ok(Value::Object(_)) if status.is_success() => Token::parse(&answer),
            _ if status.is_success() => Err("its answer is not a JSON object".into()),
            refusal => match ERRORS.iter().find(|error| refusal.as_ref().is_ok_and(|it| it["error"] == **error)) {
                Some(error) => Err(format!("it answered {status}, `{error}`")),
                None => Err(format!("it answered {status}")),
            },
        }
    }

    /// Makes a client for one request, so that a changed file of authorities counts.
    fn client(&self) -> Result<Client, String> {
        let mut client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
        if let Some(path) = &self.authorities {
            let pem = std::fs::read(path).map_err(|error| format!("cannot read `https.ca.location`: {error}"))?;
            let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            client = client.tls_certs_only(found.ok_or("`https.ca.location` holds no certificate in PEM")?);
        }
        client.build().map_err(root_cause)
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
