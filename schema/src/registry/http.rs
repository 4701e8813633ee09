//! A client of Confluent's REST API for schema registries.

use std::collections::HashSet;
use std::error::Error;
use std::io::Read;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use reqwest::blocking::RequestBuilder;
use reqwest::{Certificate, Identity, Method, Url, header};
use rillway_record::DataError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Identifier, Registry, SchemaId};
use crate::sources::{MAX_IMPORTS, Sources};
use crate::{Language, protobuf};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 8 << 20;
/// A subject with more is not checked for misspelt fields.
const MAX_VERSIONS: usize = 100;
const NO_SUCH_SUBJECT: u32 = 40401;
const NO_SUCH_SCHEMA: u32 = 40403;
/// A message that has so many bytes in a row of the credentials is taken to repeat them.
const TELLING_BYTES: usize = 8;
const TYPES: [&str; 3] = ["AVRO", "PROTOBUF", "JSON"];

#[derive(Default)]
pub struct RegistryConfig {
    /// Tried in order.
    pub urls: Vec<String>,
    /// `USER:PASSWORD`, or a bearer token.
    pub credentials: Option<String>,
    /// In PEM. Without them, the system's are trusted.
    pub authorities: Option<Vec<u8>>,
    /// A certificate chain and its PKCS #8 key, in PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub(super) struct Client {
    urls: Vec<Url>,
    credentials: Option<String>,
    /// Absent without a registry, since it has a thread of its own.
    http: Option<reqwest::blocking::Client>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(skip_serializing)]
    id: SchemaId,
    #[serde(skip_serializing)]
    version: i32,
    #[serde(skip_serializing)]
    subject: Option<String>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

impl Entry {
    /// A reference that names no context lies in that of its schema, whose subject is then `:.CONTEXT:NAME`.
    fn take_references(&mut self) -> Vec<Reference> {
        let context = self.subject.as_deref().and_then(|subject| subject.strip_prefix(":.")?.split_once(':'));
        let mut references = self.references.take().unwrap_or_default();
        for reference in references.iter_mut().filter(|it| !it.subject.starts_with(":.")) {
            if let Some((context, _)) = context {
                reference.subject = format!(":.{context}:{}", reference.subject);
            }
        }
        references
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Refusal {
    fn is_not_found(&self) -> bool {
        self.error_code / 100 == 404
    }
}

impl From<Refusal> for DataError {
    fn from(refusal: Refusal) -> Self {
        Self::outage(refusal.message)
    }
}

impl Client {
    pub fn new(config: Option<RegistryConfig>) -> Result<Self, DataError> {
        let Some(RegistryConfig { urls, credentials, authorities, identity }) = config else {
            return Ok(Self { urls: Vec::new(), credentials: None, http: None });
        };
        let is_fit = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
        };
        let urls: Option<Vec<_>> = urls.iter().map(|url| Url::parse(url).ok().filter(is_fit)).collect();
        // It is not repeated, since it may hold a password.
        let urls = urls.ok_or_else(|| {
            DataError::new("a registry's address is http://HOST:PORT or https://HOST:PORT, without credentials")
        })?;
        let unusable = |error: reqwest::Error| {
            DataError::new(format_args!("cannot use the registry's certificates: {}", root_cause(&error)))
        };
        let mut http = reqwest::blocking::Client::builder()
            .timeout(TIMEOUT)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        if let Some(pem) = authorities {
            http = http.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(unusable)?);
        }
        if let Some((chain, key)) = identity {
            http = http.identity(Identity::from_pkcs8_pem(&chain, &key).map_err(unusable)?);
        }
        Ok(Self { urls, credentials, http: Some(http.build().map_err(unusable)?) })
    }

    /// A server that has not heard of a schema may be behind the others, so they are asked too.
    fn call<A: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<(&str, &str)>,
        body: Option<&Entry>,
    ) -> Result<A, Refusal> {
        let mut refusal =
            Refusal { error_code: 0, message: "this process has no schema registry; give it --schema-registry".into() };
        for (base, http) in self.urls.iter().flat_map(|url| Some((url, self.http.as_ref()?))) {
            let mut url = base.clone();
            url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(path);
            if let Some((name, value)) = query {
                url.query_pairs_mut().append_pair(name, value);
            }
            let request = match body {
                Some(body) => http
                    .request(Method::POST, url)
                    .header(header::CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")
                    .json(body),
                None => http.get(url),
            };
            refusal = match self.send(request) {
                Ok(answer) => return Ok(answer),
                Err(_) if refusal.is_not_found() => refusal,
                Err(Refusal { error_code, message }) => Refusal {
                    error_code,
                    message: format!("the schema registry at {} {message:.300}", base.authority()),
                },
            };
        }
        Err(refusal)
    }

    fn send<A: DeserializeOwned>(&self, request: RequestBuilder) -> Result<A, Refusal> {
        let failed = |message: String| Refusal { error_code: 0, message };
        let request = match self.credentials.as_ref().map(|secret| secret.split_once(':').ok_or(secret)) {
            Some(Ok((user, password))) => request.basic_auth(user, Some(password)),
            Some(Err(token)) => request.bearer_auth(token),
            None => request,
        };
        let response = request.send().map_err(|error| failed(format!("does not answer: {}", root_cause(&error))))?;
        let (status, mut body) = (response.status(), Vec::new());
        response
            .take(MAX_ANSWER_BYTES)
            .read_to_end(&mut body)
            .map_err(|error| failed(format!("broke off: {error}")))?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map_err(|error| failed(format!("sent what cannot be read: {}", self.fit_to_show(error.to_string()))));
        }
        let Refusal { error_code, message } = serde_json::from_slice(&body).unwrap_or_default();
        Err(Refusal { error_code, message: format!("answers {status}: {}", self.fit_to_show(message)) })
    }

    /// Messages reach logs and `why`, and a server may repeat the request that it refuses: whole, cut short or escaped.
    fn fit_to_show(&self, message: String) -> String {
        let Some(credentials) = &self.credentials else { return message };
        let secret = credentials.split_once(':').map_or(&**credentials, |(_, password)| password);
        let repeats = |secret: &[u8]| {
            let size = secret.len().clamp(1, TELLING_BYTES);
            let pieces: HashSet<_> = secret.windows(size).collect();
            message.as_bytes().windows(size).any(|piece| pieces.contains(piece))
        };
        match repeats(secret.as_bytes()) || repeats(BASE64_STANDARD_NO_PAD.encode(credentials).as_bytes()) {
            true => "(its message is left out, since it repeats the credentials)".into(),
            false => message,
        }
    }

    fn version(&self, subject: &str, version: &str, query: Option<(&str, &str)>) -> Result<Entry, Refusal> {
        let entry: Entry = self.call(&["subjects", subject, "versions", version], query, None)?;
        let asked = Some(subject.to_owned()).filter(|subject| subject.starts_with(":."));
        Ok(Entry { subject: asked.or(entry.subject), ..entry })
    }

    fn with_references(&self, mut entry: Entry) -> Result<Sources, DataError> {
        let type_name = entry.schema_type.as_deref().unwrap_or(TYPES[0]);
        let language = Language::ALL.into_iter().find(|language| TYPES[*language as usize] == type_name);
        let language =
            language.ok_or_else(|| DataError::new(format_args!("its schema is of the type {type_name:?}")))?;
        let (mut imports, mut open) = (Vec::<(String, String)>::new(), entry.take_references());
        while let Some(Reference { name, subject, version }) = open.pop() {
            if imports.len() == MAX_IMPORTS {
                return Err(DataError::outage(format_args!("a schema may refer to at most {MAX_IMPORTS} others")));
            } else if imports.iter().all(|(known, _)| *known != name) {
                // Records outlive the versions that were deleted from their subjects.
                let mut referred = self.version(&subject, &version.to_string(), Some(("deleted", "true")))?;
                open.extend(referred.take_references());
                imports.insert(0, (name, referred.schema));
            }
        }
        Ok(Sources { language, text: entry.schema, imports })
    }

    /// Each file that a Protobuf schema imports has a subject of its name, as in Confluent's clients.
    fn enter(&self, subject: &str, text: &str, sources: &Sources, may_register: bool) -> Result<Entry, DataError> {
        let mut references = Vec::new();
        for name in if sources.language == Language::Protobuf { protobuf::imports(text)? } else { Vec::new() } {
            let Some((_, text)) = sources.imports.iter().find(|(known, _)| *known == name) else { continue };
            let version = self.enter(&name, text, sources, may_register)?.version;
            references.push(Reference { subject: name.clone(), name, version });
        }
        let schema_type = Some(TYPES[sources.language as usize].into());
        let entry = Entry { schema: text.into(), schema_type, references: Some(references), ..Entry::default() };
        let look_up = || self.call::<Entry>(&["subjects", subject], None, Some(&entry));
        // Looking first needs no right to write.
        let found = match look_up() {
            Err(refusal) if refusal.is_not_found() && may_register => {
                self.call::<Entry>(&["subjects", subject, "versions"], None, Some(&entry)).and_then(|_| look_up())
            }
            other => other,
        };
        found.map_err(|refusal| {
            DataError::from(refusal).within(format_args!("cannot register a schema for `{subject}`"))
        })
    }
}

impl Registry for Client {
    fn by_id(&self, id: Identifier, subject: Option<&str>) -> Result<Sources, DataError> {
        let (kind, subject) = if let Identifier::Id(_) = id { ("ids", subject) } else { ("guids", None) };
        let ask = |query| self.call(&["schemas", kind, &id.to_string()], query, None);
        let found = match ask(subject.map(|subject| ("subject", subject))) {
            // The topic may be a copy, or its producer may name subjects in another way.
            Err(refusal) if subject.is_some() && refusal.is_not_found() => ask(None),
            other => other,
        };
        match found {
            Ok(entry) => self.with_references(entry),
            Err(_) if matches!(id, Identifier::Id(id) if i32::try_from(id).is_err()) => {
                Err(DataError::new(format_args!("{id} is no schema's id")))
            }
            Err(Refusal { error_code: NO_SUCH_SCHEMA, .. }) => {
                Err(DataError::new(format_args!("the registry has no schema {id}")))
            }
            Err(refusal) => Err(DataError::from(refusal).within(format_args!("cannot get schema {id}"))),
        }
    }

    fn latest(&self, subject: &str) -> Result<(SchemaId, Sources), DataError> {
        let entry = self.version(subject, "latest", None);
        let entry = entry
            .map_err(|refusal| DataError::from(refusal).within(format_args!("cannot get the schema of `{subject}`")))?;
        Ok((entry.id, self.with_references(entry)?))
    }

    fn versions(&self, subject: &str) -> Result<Vec<Sources>, DataError> {
        match self.call::<Vec<i32>>(&["subjects", subject, "versions"], None, None) {
            Ok(numbers) if numbers.len() <= MAX_VERSIONS => numbers
                .iter()
                .map(|number| self.with_references(self.version(subject, &number.to_string(), None)?))
                .collect(),
            Err(refusal) if refusal.error_code != NO_SUCH_SUBJECT && self.http.is_some() => Err(refusal.into()),
            _ => Ok(Vec::new()),
        }
    }

    fn id_of(&self, subject: &str, sources: &Sources, may_register: bool) -> Result<SchemaId, DataError> {
        self.enter(subject, &sources.text, sources, may_register).map(|entry| entry.id)
    }
}

/// The outer errors repeat the address, and say nothing of why.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
