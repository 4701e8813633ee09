//! A plan as a Mermaid flowchart. Ids are ours alone, and all other text is escaped.

use rillway_plan::Layout;

use super::escape::printable;
use super::output::counted;
use super::wording::{assumptions, purpose};

const MAX_LINE_CHARS: usize = 200;

pub fn chart(layout: &Layout) -> String {
    let mut lines = vec!["flowchart TD".to_owned()];
    let topic_id = |name: &String| Some(format!("t{}", layout.topics.iter().position(|topic| topic.name == *name)?));
    for (index, topic) in layout.topics.iter().enumerate() {
        let text =
            label([format!("topic {}", topic.name), counted(topic.partitions, "partition"), purpose(&topic.role)]);
        lines.push(format!("  t{index}[/{text}/]"));
    }
    let mut edges = Vec::new();
    for (index, store) in layout.stores.iter().enumerate() {
        lines.push(format!("  s{index}[({})]", label([format!("store {}", store.name), store.kind.clone()])));
        edges.extend(store.changelog.iter().filter_map(topic_id).map(|topic| format!("s{index} -.-> {topic}")));
    }
    for (part, sub_topology) in layout.sub_topologies.iter().enumerate() {
        let title = format!("Sub-topology {} ({})", sub_topology.name, counted(sub_topology.tasks, "task"));
        lines.push(format!("  subgraph p{part}[{}]", label([title])));
        for (index, node) in sub_topology.nodes.iter().enumerate() {
            let id = format!("n{part}_{index}");
            lines.push(format!("    {id}[{}]", label([node.operator.clone(), node.detail.clone()])));
            edges.extend(node.reads.iter().filter_map(topic_id).map(|topic| format!("{topic} --> {id}")));
            edges.extend(node.parents.iter().map(|parent| format!("n{part}_{parent} --> {id}")));
            edges.extend(node.writes.iter().filter_map(topic_id).map(|topic| format!("{id} --> {topic}")));
            edges.extend(node.stores.iter().map(|store| format!("{id} -.- s{store}")));
        }
        lines.push("  end".into());
    }
    lines.extend(edges.iter().map(|edge| format!("  {edge}")));
    if !layout.rewrites.is_empty() {
        let rules = layout.rewrites.iter().map(|rewrite| format!("{}: {}", rewrite.rule, rewrite.effect));
        let text = label(["Rules that fired".to_owned()].into_iter().chain(rules).chain(assumptions(layout)));
        lines.push(format!("  rules[{text}]"));
    }
    lines.join("\n")
}

fn label(lines: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = lines.into_iter().filter(|line| !line.is_empty()).map(|line| escaped(&line)).collect();
    format!("\"{}\"", lines.join("<br/>"))
}

/// Even within quotes, Mermaid acts on HTML, Markdown, directives, formulas and icons.
fn escaped(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut shown = String::new();
    for (at, &character) in characters.iter().enumerate().take(MAX_LINE_CHARS) {
        let is_plain = match character {
            // Its lexer looks for `direction TB` anywhere on a line.
            ' ' => !shown.ends_with("direction"),
            '_' | '.' | '-' => is_word(at.checked_sub(1)) && is_word(Some(at + 1)),
            _ => character.is_ascii_alphanumeric() || ",()".contains(character),
        };
        if is_plain {
            shown.push(character);
        } else {
            shown += &format!("#{};", u32::from(character));
        }
    }
    if characters.len() > MAX_LINE_CHARS { shown + "..." } else { shown }
}
