//! SQL's row patterns, such as `small{3,} large`: regular expressions whose letters are names of conditions.
//!
//! Each name is spelt as one byte, and `regex-automata` builds the automaton. The `match` step runs that, as a
//! condition may depend on the records that have matched so far.

use std::fmt;
use std::sync::Arc;

use regex_automata::nfa::thompson::{NFA, State, WhichCaptures};
use regex_automata::util::primitives::StateID;
use serde::{Deserialize, Serialize};

use crate::error::excerpt;
use crate::{CompileError, Variable};

const MAX_NAMES: usize = 100;
const MAX_AUTOMATON_BYTES: usize = 1 << 20;

/// A compiled pattern. Clones share it, and it serializes as its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RowPattern(Arc<Compiled>);

struct Compiled {
    text: String,
    names: Vec<String>,
    /// The pattern with a byte for each name.
    regex: String,
    automaton: NFA,
}

/// How far a partial match has come in its pattern. It is stored, and so is a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PatternState(pub u32);

/// One way in which a partial match can go on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Continuation {
    /// With a record that meets the condition of the name with this index.
    Record(usize, PatternState),
    /// It is a match as it stands.
    Matched,
}

impl RowPattern {
    pub fn compile(text: &str) -> Result<Self, CompileError> {
        let whole = |message: &str| CompileError::new(message, 0..text.len());
        let (mut names, mut regex, mut rest) = (Vec::new(), String::from("(?-u)"), text.trim_start());
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '{' => rest.find('}').map_or(rest.len(), |end| end + 1),
                _ if is_in_name(first) => rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            let (token, start) = (&rest[..length], text.len() - rest.len());
            regex +=
                &translate(token, &regex, &mut names).map_err(|it| CompileError::new(it, start..start + length))?;
            rest = rest[length..].trim_start();
        }
        let tree = regex_syntax::parse(&regex).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => whole(&format!("this is not a pattern: {}", error.kind())),
            _ => whole("this is not a pattern"),
        })?;
        if tree.properties().minimum_len() == Some(0) {
            return Err(whole("the pattern must need at least one record"));
        }
        let config = NFA::config().which_captures(WhichCaptures::None).nfa_size_limit(Some(MAX_AUTOMATON_BYTES));
        let automaton = NFA::compiler().configure(config).build_from_hir(&tree);
        let automaton =
            automaton.map_err(|_| whole("the pattern's counts are too large; 10,000 records are the limit"))?;
        Ok(Self(Arc::new(Compiled { text: text.into(), names, regex, automaton })))
    }

    /// Its names in lower case, in the order in which they first stand in it.
    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    pub fn start(&self) -> PatternState {
        PatternState(self.0.automaton.start_anchored().as_u32())
    }

    /// The ways on from `state`, those that SQL prefers first.
    pub fn continuations(&self, state: PatternState) -> Vec<Continuation> {
        let (mut found, mut seen) = (Vec::new(), foldhash::HashSet::default());
        let mut open = Vec::from_iter(StateID::new(state.0 as usize));
        while let Some(id) = open.pop() {
            match self.0.automaton.states().get(id.as_usize()).filter(|_| seen.insert(id)) {
                Some(State::ByteRange { trans }) => {
                    found.push(Continuation::Record(trans.start.into(), PatternState(trans.next.as_u32())));
                }
                Some(State::Union { alternates }) => open.extend(alternates.iter().rev()),
                Some(State::BinaryUnion { alt1, alt2 }) => open.extend([alt2, alt1]),
                Some(State::Match { .. }) => found.push(Continuation::Matched),
                _ => {}
            }
        }
        found
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The part of a regular expression that stands for one token, which follows `before`.
fn translate(token: &str, before: &str, names: &mut Vec<String>) -> Result<String, String> {
    let (shown, is_quantified) = (excerpt(token), before.ends_with(['*', '+', '?', '}']));
    match token {
        "(" => Ok("(?:".into()),
        ")" | "|" | "?" => Ok(token.into()),
        _ if is_quantified && token.starts_with(['*', '+', '{']) => {
            Err(format!("`{shown}` follows another quantifier"))
        }
        "*" | "+" => Ok(token.into()),
        _ if token.starts_with('{') => Ok(token.replace(char::is_whitespace, "").replace("{,", "{0,")),
        _ if !token.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
            Err(format!("expected a name, `|`, brackets or a quantifier such as `+` or `{{2,5}}`, found `{shown}`"))
        }
        _ if Variable::named(token).is_some_and(|it| Variable::RECORD.contains(&it)) => {
            Err(format!("`{shown}` is a part of the record; choose another name"))
        }
        _ => {
            let name = token.to_ascii_lowercase();
            let index = names.iter().position(|known| *known == name).unwrap_or(names.len());
            names.extend((index == names.len()).then_some(name));
            // Without the group, `a | b` would become a set of bytes, which prefers neither.
            Some(format!("(\\x{index:02x})"))
                .filter(|_| index < MAX_NAMES)
                .ok_or_else(|| format!("a pattern has at most {MAX_NAMES} names"))
        }
    }
}

impl From<RowPattern> for String {
    fn from(pattern: RowPattern) -> Self {
        pattern.0.text.clone()
    }
}

impl TryFrom<String> for RowPattern {
    type Error = CompileError;

    fn try_from(text: String) -> Result<Self, CompileError> {
        Self::compile(&text)
    }
}

impl PartialEq for RowPattern {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.regex, &self.0.names) == (&other.0.regex, &other.0.names)
    }
}

impl fmt::Display for RowPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.text.split_whitespace()).join(" "))
    }
}

impl fmt::Debug for RowPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RowPattern({self})")
    }
}
