//! A YAML document as a tree that knows where each part stands in the file.

use std::collections::HashMap;
use std::rc::Rc;

use rillway_plan::{Mistake, Span};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 50;
/// Counts each use of an alias in full, so that aliases cannot multiply a small file.
const MAX_NODES: usize = 100_000;
/// A long text counts as one item for each of these.
const BYTES_PER_NODE: usize = 20;

#[derive(Debug, Clone)]
pub(super) struct Yaml {
    pub content: Content,
    pub span: Span,
    /// The character that a scalar is quoted with.
    pub quote: Option<char>,
    /// For a scalar in which parameters were replaced.
    pub template: Option<Rc<Template>>,
    size: usize,
    depth: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    /// `plain` is text without quotes.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Yaml]>),
    /// Keys and values in turn.
    Map(Rc<[Yaml]>),
}

#[derive(Debug)]
pub(super) struct Template {
    /// The scalar's text with `${name}` still in it.
    pub written: Rc<str>,
    /// Why a `${name}` could not be replaced.
    pub fault: Option<String>,
}

struct Open {
    is_map: bool,
    anchor: usize,
    start: usize,
    items: Vec<Yaml>,
}

pub(super) fn parse(text: &str) -> Result<Yaml, Mistake> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Mistake::new(format_args!(
            "the file takes {} bytes, and the limit is {MAX_FILE_BYTES}",
            text.len()
        )));
    }
    let (mut open, mut anchors, mut root) = (Vec::<Open>::new(), HashMap::<usize, Yaml>::new(), None);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = error.marker().byte_offset().unwrap_or(0);
            let line = text[..text.floor_char_boundary(at)].rsplit('\n').next().unwrap_or_default();
            let advice = if line.contains(": ") {
                "; an expression that holds `: `, `[`, `{` or quotes may need quotes around it"
            } else {
                ""
            };
            Mistake::at(&(at..at), format_args!("not valid YAML: {}{advice}", error.info()))
        })?;
        let span = span.byte_range().unwrap_or(0..0);
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::Scalar { tag: Some(_), .. }
            | Event::SequenceStart { tag: Some(_), .. }
            | Event::MappingStart { tag: Some(_), .. } => {
                return Err(Mistake::at(&span, "YAML tags are not used here; put text that starts with `!` in quotes"));
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let size = 1 + value.len() / BYTES_PER_NODE;
                let content = Content::Scalar { text: value.into(), plain: matches!(style, ScalarStyle::Plain { .. }) };
                let quote = match style {
                    ScalarStyle::SingleQuoted { .. } => Some('\''),
                    ScalarStyle::DoubleQuoted { .. } => Some('"'),
                    _ => None,
                };
                (Yaml { content, span, quote, template: None, size, depth: 1 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => (
                anchors
                    .get(&anchor_id)
                    .cloned()
                    .ok_or_else(|| Mistake::at(&span, "an alias cannot be part of its own anchor"))?,
                0,
            ),
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { is_map, anchor: anchor_id, start: span.start, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { is_map, anchor, start, items }) = open.pop() else { continue };
                let size = 1 + items.iter().map(|item| item.size).sum::<usize>();
                let depth = 1 + items.iter().map(|item| item.depth).max().unwrap_or(0);
                let content = if is_map { Content::Map(items.into()) } else { Content::List(items.into()) };
                (Yaml { content, span: start..span.end.max(start), quote: None, template: None, size, depth }, anchor)
            }
            _ => continue,
        };
        if node.depth + open.len() > MAX_DEPTH || node.size > MAX_NODES {
            return Err(Mistake::at(
                &node.span,
                format_args!("the limits are {MAX_DEPTH} levels of nesting and {MAX_NODES} items"),
            ));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match (open.last_mut(), &root) {
            // An absent value has no text of its own to point at.
            (Some(Open { is_map: true, items, .. }), _) if items.len() % 2 == 1 && node.is_nothing() => {
                items.push(items[items.len() - 1].nothing_here());
            }
            (Some(parent), _) => parent.items.push(node),
            (None, None) => root = Some(node),
            (None, Some(_)) if node.is_nothing() => {}
            (None, Some(_)) => {
                return Err(Mistake::at(&node.span, "a file holds one topology, but a second document starts here"));
            }
        }
    }
    root.filter(|root| !root.is_nothing()).ok_or_else(|| Mistake::new("the file is empty"))
}

impl Yaml {
    pub fn of(content: Content, span: &Span) -> Self {
        Self { content, span: span.clone(), quote: None, template: None, size: 1, depth: 1 }
    }

    /// The same tree, with all its parts at one place.
    pub fn placed(&self, span: &Span) -> Self {
        let all = |parts: &[Self]| parts.iter().map(|part| part.placed(span)).collect();
        let content = match &self.content {
            Content::List(items) => Content::List(all(items)),
            Content::Map(entries) => Content::Map(all(entries)),
            scalar => scalar.clone(),
        };
        Self { content, span: span.clone(), ..self.clone() }
    }

    /// An absent value, whose errors point at this node.
    pub fn nothing_here(&self) -> Self {
        Self { content: Content::Scalar { text: "".into(), plain: true }, quote: None, template: None, ..self.clone() }
    }

    /// A key with no value after it.
    pub fn is_nothing(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if matches!(&**text, "" | "~"))
    }
}
