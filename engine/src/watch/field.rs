//! Watches for the fields that expressions read. A missing one is NULL, which hides a misspelling.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use rillway_expr::{FieldPath, Scope, Variable};
use rillway_record::{Object, Text, Value, did_you_mean};

use super::observations::Observation;

/// Telling a missing field from a NULL one reads the whole object, so only so many are searched.
/// In later ones, a field counts as found if it has a value.
const MAX_SEARCHES: u32 = 100;

/// The watches of all the fields that one expression reads.
#[derive(Clone, Default)]
pub(crate) struct FieldWatches(Vec<Arc<FieldWatch>>);

/// Watches for the last name of a path. Each name before it has a watch of its own.
struct FieldWatch {
    /// The source or pipeline that reads it.
    place: String,
    variable: Variable,
    /// The longest path of the expression that starts with the watched one.
    read: Vec<Text>,
    /// How many of those names the watched path has.
    length: usize,
    is_found: AtomicBool,
    searches: AtomicU32,
    /// Suggests a name in one of the searched objects that is close to the watched one.
    hint: OnceLock<String>,
}

impl FieldWatches {
    /// Makes the watches for an expression. `paths` has each path after those that it extends.
    pub(super) fn of(place: &str, paths: &[FieldPath]) -> Self {
        let mut watches = Vec::<Arc<FieldWatch>>::new();
        // A state starts without the fields that its first record gives it.
        for FieldPath { variable, names, .. } in paths.iter().filter(|path| path.variable != Variable::Acc) {
            if watches.iter().any(|known| known.variable == *variable && known.read[..known.length] == *names) {
                continue;
            }
            let longer = paths.iter().filter(|path| path.variable == *variable && path.names.starts_with(names));
            watches.push(Arc::new(FieldWatch {
                place: place.into(),
                variable: *variable,
                read: longer.map(|path| &path.names).max_by_key(|names| names.len()).unwrap_or(names).clone(),
                length: names.len(),
                is_found: false.into(),
                searches: 0.into(),
                hint: OnceLock::new(),
            }));
        }
        Self(watches)
    }

    pub(super) fn observations(&self) -> impl Iterator<Item = Observation> {
        self.0.iter().map(|watch| watch.observation())
    }

    /// Looks for the fields that have not been seen yet, and gives the scope back for the expression to evaluate.
    #[inline]
    pub fn observe<'s, 'a>(&self, scope: &'s Scope<'a>) -> &'s Scope<'a> {
        for watch in self.0.iter().filter(|watch| !watch.is_found.load(Relaxed)) {
            let root = match watch.variable {
                Variable::Key => scope.key.unwindowed(),
                Variable::Left => scope.left,
                Variable::Right => scope.right,
                Variable::Item => scope.item,
                _ => scope.value,
            };
            watch.follow(root, &watch.read[..watch.length]);
        }
        scope
    }
}

impl FieldWatch {
    fn follow(&self, value: &Value, names: &[Text]) {
        match (value, names) {
            (Value::List(items), _) => items.iter().for_each(|item| self.follow(item, names)),
            (Value::Object(object), [name, inner @ ..]) => match object.get(name) {
                Ok(field) if !inner.is_empty() => self.follow(&field, inner),
                Ok(field) if !field.is_null() || self.search(object, name) => self.is_found.store(true, Relaxed),
                _ => {}
            },
            _ => {}
        }
    }

    /// Whether the object is seen to have the field, although that reads as NULL.
    fn search(&self, object: &Object, name: &Text) -> bool {
        if self.searches.load(Relaxed) >= MAX_SEARCHES {
            return false;
        }
        let has_field = object.with_fields(|names, _| {
            let hint = self.envelope_hint(names).unwrap_or_else(|| did_you_mean(name, names.iter().map(Text::as_str)));
            if !hint.is_empty() {
                _ = self.hint.set(hint);
            }
            Ok(names.contains(name))
        });
        self.searches.fetch_add(1, Relaxed);
        has_field == Ok(true)
    }

    /// Advice for a user who reads a field of an object that looks like Connect's or Debezium's envelope.
    fn envelope_hint(&self, names: &[Text]) -> Option<String> {
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let (field, advice) = match self.length {
            1 if has("schema") && has("payload") => ("payload", "`envelope: connect`, or `debezium` for change events"),
            1 if has("op") && has("after") => ("after", "`envelope: debezium`"),
            _ => return None,
        };
        let inner = self.path().replacen('.', &format!(".{field}."), 1);
        Some(format!("; the records have an envelope, so read `{inner}`, or give the source {advice}."))
    }

    fn path(&self) -> String {
        let is_bare = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let step = |name: &Text| if is_bare(name) { format!(".{name}") } else { format!(".\"{name}\"") };
        self.variable.name().to_owned() + &self.read.iter().map(step).collect::<String>()
    }

    fn observation(&self) -> Observation {
        if self.is_found.load(Relaxed) {
            return Observation::Found;
        }
        if self.searches.load(Relaxed) == 0 {
            return Observation::Nothing;
        }
        let (place, path, name) = (&self.place, self.path(), &self.read[self.length - 1]);
        let end = self.hint.get().map_or(".", String::as_str);
        Observation::MissingField(format!(
            "`{place}` reads `{path}`, but no record has had the field `{name}` there{end}"
        ))
    }
}
