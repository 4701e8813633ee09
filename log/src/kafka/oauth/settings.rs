//! The settings that say where tokens come from. They have librdkafka's names, but librdkafka never sees them.

use std::collections::BTreeMap;
use std::ffi::CString;

use reqwest::Url;

use super::command;
use super::issuer::Issuer;
use super::token::Token;

const COMMAND: &str = "sasl.oauthbearer.token.command";
const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const METHOD: &str = "sasl.oauthbearer.method";
const GRANT: &str = "sasl.oauthbearer.grant.type";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const AUTHORITIES: &str = "https.ca.location";

/// The usual name of a setting that is read here.
pub fn own_name(name: &str) -> Option<&'static str> {
    let name = name.replace(".client.credentials.client.", ".client.");
    let all = [COMMAND, ENDPOINT, METHOD, GRANT, CLIENT_ID, CLIENT_SECRET, SCOPE, EXTENSIONS, AUTHORITIES];
    all.into_iter().find(|own| *own == name)
}

pub struct Settings {
    source: Source,
    /// Names and values in turn, which go to the broker with each token.
    pub(super) extensions: Vec<CString>,
}

enum Source {
    Issuer(Box<Issuer>),
    Command(String),
}

impl Settings {
    /// Picks these settings out of all. Gives `None` if the login needs no token from here. No error shows a value.
    pub fn read(all: &BTreeMap<String, String>) -> Result<Option<Self>, String> {
        let get = |name: &str| all.get(name).filter(|value| !value.is_empty()).cloned();
        let is = |name: &str, wanted: &str| get(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
        let need = |name: &str| get(name).ok_or_else(|| format!("`{ENDPOINT}` needs `{name}`"));
        let is_chosen = is("sasl.mechanism", "OAUTHBEARER") || is("sasl.mechanisms", "OAUTHBEARER");
        let uses_sasl = is("security.protocol", "sasl_ssl") || is("security.protocol", "sasl_plaintext");
        let source = match (get(ENDPOINT), get(COMMAND)) {
            (None, None) if !(is_chosen && uses_sasl) || is("enable.sasl.oauthbearer.unsecure.jwt", "true") => {
                return Ok(None);
            }
            (None, None) => return Err(format!("OAUTHBEARER needs tokens; set `{ENDPOINT}` or `{COMMAND}`")),
            (Some(_), Some(_)) => return Err(format!("set only one of `{ENDPOINT}` and `{COMMAND}`")),
            _ if !(is_chosen && uses_sasl) => {
                return Err(
                    "a login by token needs `security.protocol=sasl_ssl` and `sasl.mechanism=OAUTHBEARER`".into()
                );
            }
            (None, Some(line)) => Source::Command(line),
            (Some(endpoint), None) => {
                for (name, only) in [(METHOD, "oidc"), (GRANT, "client_credentials")] {
                    if get(name).is_some() && !is(name, only) {
                        return Err(format!("`{name}` can only be `{only}`; for other ways, use `{COMMAND}`"));
                    }
                }
                let endpoint = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                Source::Issuer(Box::new(Issuer {
                    endpoint: endpoint
                        .ok_or_else(|| format!("`{ENDPOINT}` is not an address that starts with https://"))?,
                    client_id: need(CLIENT_ID)?,
                    client_secret: need(CLIENT_SECRET)?,
                    scope: get(SCOPE),
                    authorities: get(AUTHORITIES),
                }))
            }
        };
        let pairs = get(EXTENSIONS).map_or(Some(Vec::new()), |list| list.split(',').map(extension).collect());
        let pairs =
            pairs.ok_or_else(|| format!("`{EXTENSIONS}` is a list such as `logicalCluster=a,identityPoolId=b`"))?;
        Ok(Some(Self { source, extensions: pairs.concat() }))
    }

    pub(super) fn fetch(&self) -> Result<Token, String> {
        match &self.source {
            Source::Command(line) => command::fetch(line).map_err(|cause| format!("`{COMMAND}` failed: {cause}")),
            Source::Issuer(issuer) => issuer.fetch().map_err(|cause| {
                format!("the issuer at {} gave none: {cause}", issuer.endpoint.origin().ascii_serialization())
            }),
        }
    }
}

fn extension(pair: &str) -> Option<[CString; 2]> {
    let (name, value) = pair.split_once('=')?;
    Some([CString::new(name.trim()).ok()?, CString::new(value.trim()).ok()?])
}
