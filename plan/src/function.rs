//! The functions that a topology declares, and which of them a process may call.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use rillway_expr::{Declared, function_names};
use rillway_schema::Type;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::mistake::Mistake;

const MAX_FUNCTIONS: usize = 100;
/// For the sources of all functions. Each has its own copy of its file.
const MAX_SOURCE_BYTES: usize = 2 << 20;
const MAX_ADDRESS_BYTES: usize = 2000;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// A function that runs outside the worker's process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub body: Body,
    /// How long one batch of calls may take.
    pub timeout: Duration,
    /// How long an answer also stands for later calls with the same arguments.
    pub cache: Option<Duration>,
    /// The types of its parameters and of its result, which only a script declares.
    pub signature: Option<(Vec<Type>, Type)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// With `batch` it takes a list for each argument, and returns a list.
    Python {
        file: String,
        source: String,
        batch: bool,
    },
    Http {
        address: String,
    },
}

impl Body {
    /// The function with this name in a file's text.
    pub fn python(name: &str, file: &str, text: &str, batch: bool) -> Result<Self, Mistake> {
        let source = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if !source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(name)) {
            return Err(Mistake::new(format_args!("`{file}` does not define `{}`", name.to_ascii_lowercase())));
        }
        Ok(Self::Python { file: file.into(), source, batch })
    }

    pub fn http(address: &str) -> Result<Self, Mistake> {
        Ok(Self::Http { address: parse_address(address)?.into() })
    }
}

fn parse_address(text: &str) -> Result<Url, Mistake> {
    let wrong = |why: &dyn fmt::Display| Mistake::new(format_args!("this is no address of a service: {why}"));
    let url = Url::parse(text).map_err(|error| wrong(&error))?;
    // Some servers decode these, or cut a segment at them, before they resolve `..`.
    let hides_segments = ["%2f", "%5c", ";"].iter().any(|it| url.path().to_ascii_lowercase().contains(it));
    match url.scheme() {
        _ if text.len() > MAX_ADDRESS_BYTES => Err(wrong(&format_args!("the limit is {MAX_ADDRESS_BYTES} bytes"))),
        _ if !url.username().is_empty() || url.password().is_some() => {
            Err(wrong(&"it may hold no login; give the workers a file of headers with --http-headers"))
        }
        _ if hides_segments => Err(wrong(&"its path may hold neither `;` nor an encoded slash")),
        "http" | "https" => Ok(url),
        _ => Err(wrong(&"it must start with http:// or https://")),
    }
}

impl Function {
    pub fn new(name: &str, body: Body, timeout: Option<Duration>, cache: Option<Duration>) -> Self {
        let (timeout, cache) = (timeout.unwrap_or(DEFAULT_TIMEOUT), cache.filter(|cache| !cache.is_zero()));
        Self { name: name.into(), body, timeout, cache, signature: None }
    }

    /// Checks it as the one that follows `earlier`.
    pub fn check(&self, earlier: &[Self]) -> Result<(), Mistake> {
        let name = self.name.to_ascii_lowercase();
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let source_bytes = |it: &Self| if let Body::Python { source, .. } = &it.body { source.len() } else { 0 };
        let problem = if !is_word || name.len() > 100 {
            "a function's name is a letter, and then up to 99 letters, digits and `_`".into()
        } else if name.starts_with("ksql_") || function_names().any(|known| known == name) {
            format!("`{name}` is a built-in function; choose another name")
        } else if earlier.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            format!("there is a function `{name}` already")
        } else if earlier.len() >= MAX_FUNCTIONS {
            format!("the limit is {MAX_FUNCTIONS} functions")
        } else if earlier.iter().chain([self]).map(source_bytes).sum::<usize>() > MAX_SOURCE_BYTES {
            format!("the functions' files, counted once for each function, may take {} MiB", MAX_SOURCE_BYTES >> 20)
        } else if self.timeout.is_zero() || self.timeout > MAX_TIMEOUT {
            "a function's `timeout` is from 1ms to 10m".into()
        } else {
            return if let Body::Http { address } = &self.body { parse_address(address).map(drop) } else { Ok(()) };
        };
        Err(Mistake::new(problem))
    }

    pub fn declared(&self) -> Declared {
        let (Body::Python { source: text, .. } | Body::Http { address: text }) = &self.body;
        let types = self.signature.iter().flat_map(|(parameters, result)| parameters.iter().chain([result]));
        let hash =
            types.fold(Sha256::new_with_prefix(text), |hash, of| hash.chain_update(format!("\0{of}"))).finalize();
        Declared {
            name: self.name.to_ascii_lowercase().into(),
            digest: std::array::from_fn(|index| hash[index]),
            is_volatile: matches!(self.body, Body::Http { .. }),
        }
    }
}

/// The addresses with one scheme, host and port, whose paths start with the same whole segments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressPrefix(Url);

impl AddressPrefix {
    pub fn covers(&self, address: &str) -> bool {
        parse_address(address).is_ok_and(|url| {
            let rest = url.path().strip_prefix(self.0.path().trim_end_matches('/'));
            url.origin() == self.0.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }
}

impl FromStr for AddressPrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_address(text).map_err(|mistake| mistake.message)? {
            url if url.query().is_some() || url.fragment().is_some() => Err("a prefix ends with its path".into()),
            url => Ok(Self(url)),
        }
    }
}

impl fmt::Display for AddressPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Which functions a worker's flags let it call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allowed {
    pub python: bool,
    pub http: Vec<AddressPrefix>,
}

impl Allowed {
    /// The flags that these functions need besides, if any.
    pub fn missing_flags(&self, functions: &[Function]) -> Option<String> {
        let flag = |function: &Function| match &function.body {
            Body::Python { .. } => (!self.python).then(|| "`--python INTERPRETER`".to_owned()),
            Body::Http { address } => (!self.http.iter().any(|prefix| prefix.covers(address)))
                .then(|| format!("`--allow-http {}`", address.split(['?', '#']).next().unwrap_or_default())),
        };
        let flags = std::collections::BTreeSet::from_iter(functions.iter().filter_map(flag));
        (!flags.is_empty()).then(|| Vec::from_iter(flags).join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_goes_by_the_parts_of_an_address() {
        let covers = |prefix: &str, address| prefix.parse::<AddressPrefix>().unwrap().covers(address);
        for address in ["http://a.test/api", "HTTP://A.test:80/api/owners?x=1", "http://a.test/x/../api/"] {
            assert!(covers("http://a.test/api", address) && covers("http://a.test/api/", address), "{address}");
            assert!(covers("http://a.test", address), "{address}");
        }
        for address in [
            "http://a.test/apix",
            "https://a.test/api",
            "http://a.test:8080/api",
            "http://a.test.b.test/api",
            "http://a.test@b.test/api",
            "http://a.test/api/../admin",
            "http://a.test/api/%2e%2e/admin",
            "http://a.test/api/..%2Fadmin",
            "http://a.test/api/..;/admin",
            "http://a.test/?/api",
        ] {
            assert!(!covers("http://a.test/api", address), "{address}");
        }
    }

    #[test]
    fn line_ends_do_not_change_a_function_and_its_code_does() {
        let digest = |text| Function::new("f", Body::python("f", "f.py", text, false).unwrap(), None, None).declared();
        assert_eq!(digest("def f():\n  return 1\n"), digest("\u{feff}def f():\r\n  return 1\r\n"));
        assert_ne!(digest("def f():\n  return 1\n"), digest("def f():\n  return 2\n"));
    }
}
