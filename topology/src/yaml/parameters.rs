//! A file's `parameters`: `${name}` in names, topics and settings, and `$name` in expressions.
//!
//! The values come by the same way as the files that a topology names, under [`PARAMETER_PREFIX`]. So they are
//! submitted and recorded with those, and whatever reads a version again finds them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rillway_expr::{CompileError, placeholders, text_literal};
use rillway_plan::{Mistake, Span};
use rillway_record::did_you_mean;

use super::keys::Kind;
use super::tree::{self, Content, Template, Yaml};

/// Before a parameter's name, where a file's path would stand.
pub const PARAMETER_PREFIX: &str = "parameter:";
pub(super) const DECLARATIONS: Kind = Kind::Named(&Kind::Scalar);

const MAX_PARAMETERS: usize = 200;
const MAX_VALUE_BYTES: usize = 4096;
/// The most that parameters may add to a file, all uses together.
const MAX_ADDED_BYTES: usize = 1 << 20;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z_][A-Za-z0-9_]{0,63}$"));
/// A number as JSON writes it. So `01234` is text.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$"));
/// Spellings that YAML takes for a number or a truth value, and that would be text here.
static ONLY_YAMLS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([-+]?(\.[0-9]+|[0-9]+\.)|\+[0-9]+(\.[0-9]+)?|True|TRUE|False|FALSE)$"));
/// `${name}`, or the `$${` that stands for `${`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\$\{|\$\{([^{}]*)\}"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Text,
    Number,
    Boolean,
}

struct Value {
    text: String,
    of: Type,
}

/// `None` within is a file without `parameters`, in which `$` means nothing.
pub(super) struct Parameters(Option<BTreeMap<String, Value>>);

/// An expression with literals in place of its parameters.
pub(super) struct Bound {
    pub text: String,
    /// Where each literal is in `text`, and where its parameter was.
    literals: Vec<(Span, Span)>,
}

impl Value {
    /// Reads a value as `--set` gives it. Double quotes make text of what would be a number or a truth value.
    fn parse(text: &str) -> Self {
        let type_of = |text: &str| match text {
            "true" | "false" => Type::Boolean,
            _ if NUMBER.is_match(text) => Type::Number,
            _ => Type::Text,
        };
        match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inner) if type_of(inner) != Type::Text => Self { text: inner.into(), of: Type::Text },
            _ => Self { text: text.into(), of: type_of(text) },
        }
    }

    /// Makes it a value of its default's type.
    fn conform(self, default: Option<&Self>) -> Result<Self, &'static str> {
        match default.map_or(self.of, |default| default.of) {
            of if of == Type::Text || of == Self::parse(&self.text).of => Ok(Self { of, ..self }),
            Type::Number => Err("a number"),
            _ => Err("`true` or `false`"),
        }
    }

    /// It has spaces or brackets around it, so that it cannot become a part of its neighbour.
    fn literal(&self) -> String {
        match self.of {
            Type::Text => format!(" {} ", text_literal(&self.text)),
            _ if self.text.starts_with('-') => format!("({})", self.text),
            _ => format!(" {} ", self.text),
        }
    }
}

/// A scalar as `--set` would give it, or `None` for null.
fn as_given(yaml: &Yaml) -> Result<Option<String>, Mistake> {
    match &yaml.content {
        Content::Scalar { text, plain: true } if yaml.is_nothing() || &**text == "null" => Ok(None),
        Content::Scalar { text, plain: false } if Value::parse(text).of != Type::Text => {
            Ok(Some(format!("\"{text}\"")))
        }
        Content::Scalar { text, plain: true } if ONLY_YAMLS.is_match(text) => {
            Err(yaml
                .mistake("write a number or a truth value as JSON does, such as `0.5` or `true`; or quote it as text"))
        }
        Content::Scalar { text, .. } => Ok(Some(text.to_string())),
        _ => Err(yaml.mistake("a parameter is one value: text, a number, `true` or `false`")),
    }
}

/// Reads a file of values: a YAML or JSON mapping from the parameters' names.
pub(crate) fn read_values(text: &str) -> Result<BTreeMap<String, String>, Mistake> {
    let entry = |(name, value): (&Yaml, &Yaml)| {
        let given = as_given(value)?.ok_or_else(|| name.mistake("it has no value; for empty text, write \"\""))?;
        Ok((name.text_of("a parameter's name")?.to_owned(), given))
    };
    tree::parse(text)?.entries()?.into_iter().map(entry).collect()
}

impl Parameters {
    /// `given` has a parameter's value by its name, unless the default is to be used.
    pub fn read(declarations: Option<&Yaml>, given: impl Fn(&str) -> Option<String>) -> Result<Self, Mistake> {
        let Some(declarations) = declarations else { return Ok(Self(None)) };
        let entries = if declarations.is_nothing() { Vec::new() } else { declarations.entries()? };
        if entries.len() > MAX_PARAMETERS {
            return Err(declarations.mistake(format_args!("the limit is {MAX_PARAMETERS} parameters")));
        }
        let mut values = BTreeMap::new();
        for (key, default) in entries {
            let (name, default) = (key.text_of("a parameter's name")?, as_given(default)?);
            if !NAME.is_match(name) {
                return Err(key.mistake("a parameter's name has up to 64 letters, digits and `_`, and no digit first"));
            }
            let missing = || key.mistake(format_args!("`{name}` has no default; give it with `--set {name}=VALUE`"));
            let text = given(name).or(default.clone()).ok_or_else(missing)?;
            if text.len() > MAX_VALUE_BYTES {
                return Err(
                    key.mistake(format_args!("the value of `{name}` is over the limit of {MAX_VALUE_BYTES} bytes"))
                );
            }
            let value = Value::parse(&text).conform(default.as_deref().map(Value::parse).as_ref());
            let wrong = |wanted| key.mistake(format_args!("`{name}` must be {wanted}, like its default, not {text:?}"));
            values.insert(name.to_owned(), value.map_err(wrong)?);
        }
        Ok(Self(Some(values)))
    }

    fn get(&self, name: &str) -> Result<&Value, String> {
        let names = self.0.iter().flat_map(BTreeMap::keys).map(String::as_str);
        let unknown = || format!("`parameters` declares no `{name}`{}", did_you_mean(name, names));
        self.0.as_ref().and_then(|values| values.get(name)).ok_or_else(unknown)
    }

    /// Replaces each `${name}` in the tree. Which scalars are expressions shows only later, so each keeps what was
    /// written, and a name that is not declared is a mistake only once the scalar is read as something else.
    pub fn fill(&self, root: &Yaml) -> Result<Yaml, Mistake> {
        if self.0.is_none() { Ok(root.clone()) } else { self.fill_within(root, &mut 0) }
    }

    fn fill_within(&self, yaml: &Yaml, added: &mut usize) -> Result<Yaml, Mistake> {
        let mut all = |parts: &[Yaml]| -> Result<Rc<[Yaml]>, Mistake> {
            parts.iter().map(|part| self.fill_within(part, added)).collect()
        };
        let mut filled = yaml.clone();
        match &yaml.content {
            Content::List(items) => filled.content = Content::List(all(items)?),
            Content::Map(entries) => filled.content = Content::Map(all(entries)?),
            Content::Scalar { text, .. } if REFERENCE.is_match(text) => {
                let mut fault = None;
                let replaced = REFERENCE.replace_all(text, |found: &Captures<'_>| {
                    let value =
                        found.get(1).map_or(Ok("${"), |name| self.get(name.as_str()).map(|it| it.text.as_str()));
                    let value = value.map_err(|unknown| fault = Some(unknown)).unwrap_or_default();
                    *added += value.len();
                    if *added > MAX_ADDED_BYTES { "" } else { value }
                });
                if *added > MAX_ADDED_BYTES {
                    return Err(
                        yaml.mistake(format_args!("parameters may add at most {MAX_ADDED_BYTES} bytes to a file"))
                    );
                }
                filled.content = Content::Scalar { text: replaced.into(), plain: false };
                filled.template = Some(Rc::new(Template { written: text.clone(), fault }));
            }
            Content::Scalar { .. } => {}
        }
        Ok(filled)
    }

    /// Puts each `$name` of an expression in as a literal. Every value gives one literal, whatever it holds.
    pub fn bind(&self, written: &str) -> Result<Bound, CompileError> {
        let mut bound = Bound { text: String::new(), literals: Vec::new() };
        let mut done = 0;
        if self.0.is_some() {
            for name in REFERENCE.captures_iter(written).filter_map(|found| found.get(1)) {
                if self.get(name.as_str()).is_ok() {
                    let name_text = name.as_str();
                    let message = format!(
                        "in an expression a parameter is a value: write ${name_text} outside quotes, and join text with ||"
                    );
                    return Err(CompileError { message, span: name.start() - 2..name.end() + 1 });
                }
            }
            for span in placeholders(written) {
                let value = self.get(&written[span.start + 1..span.end]);
                let literal = value.map_err(|message| CompileError { message, span: span.clone() })?.literal();
                bound.text += &written[done..span.start];
                done = span.end;
                bound.literals.push((bound.text.len()..bound.text.len() + literal.len(), span));
                bound.text += &literal;
            }
        }
        bound.text += &written[done..];
        Ok(bound)
    }
}

impl Bound {
    /// Where a part of the text stood before the literals were put in.
    pub fn origin(&self, part: Span) -> Span {
        let before = |at: usize, is_end: bool| match self.literals.iter().rfind(|(literal, _)| literal.start < at) {
            None => at,
            Some((literal, name)) if at >= literal.end => name.end + (at - literal.end),
            Some((_, name)) if is_end => name.end,
            Some((_, name)) => name.start,
        };
        before(part.start, false)..before(part.end, true)
    }
}
