use rillway_plan::Mistake;

/// Why a topology is refused. For a file, it shows the line with the text underlined.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

impl From<Mistake> for TopologyError {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.message)
    }
}

impl TopologyError {
    /// Shows a mistake whose place is in `text`.
    pub fn in_file(name: &str, text: &str, mistake: Mistake) -> Self {
        File { name: name.into(), text: text.into() }.render(mistake)
    }
}

#[derive(Debug)]
pub(crate) struct File {
    pub name: String,
    pub text: String,
}

impl File {
    pub fn render(&self, mistake: Mistake) -> TopologyError {
        const CHARS_EACH_SIDE: usize = 100;
        let (name, message) = (printable(&self.name), printable(&mistake.message));
        let Some(span) = mistake.span else { return TopologyError(format!("{name}: {message}")) };
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let line = before.matches('\n').count() + 1;
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let column = lead.chars().count() + 1;
        let lead: String = lead.chars().skip((column - 1).saturating_sub(CHARS_EACH_SIDE)).collect();
        let tail: String = rest.lines().next().unwrap_or_default().chars().take(CHARS_EACH_SIDE).collect();
        let marked = tail[..tail.floor_char_boundary(span.len())].chars().count().max(1);
        let gutter = " ".repeat(line.to_string().len());
        TopologyError(format!(
            "{name}:{line}:{column}: {message}\n{line} | {}\n{gutter} | {}{}",
            printable(&(lead.clone() + &tail)),
            " ".repeat(lead.chars().count()),
            "^".repeat(marked)
        ))
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
