//! Reads typed values out of the tree, with errors that point at the text.

use std::fmt;
use std::time::Duration;

use rillway_plan::Mistake;
use rillway_record::{check_name, did_you_mean, time};

use super::keys::{Kind, names};
use super::tree::{Content, Yaml};

/// A mapping whose keys are all known.
pub(super) struct Fields<'a> {
    pub whole: &'a Yaml,
}

impl Yaml {
    pub fn mistake(&self, message: impl fmt::Display) -> Mistake {
        Mistake::at(&self.span, message)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    fn expected(&self, wanted: &str) -> Mistake {
        let found = match &self.content {
            _ if self.is_nothing() => "nothing",
            Content::Scalar { .. } => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a mapping",
        };
        self.mistake(format_args!("expected {wanted}, found {found}"))
    }

    pub fn text_of(&self, what: &str) -> Result<&str, Mistake> {
        if let Some(fault) = self.template.as_ref().and_then(|template| template.fault.as_ref()) {
            return Err(self.mistake(fault));
        }
        match &self.content {
            Content::Scalar { text, .. } if !self.is_nothing() => Ok(text),
            _ => Err(self.expected(what)),
        }
    }

    /// An expression's text, in which no `${name}` is replaced.
    pub fn expression(&self) -> Result<&str, Mistake> {
        self.template.as_ref().map_or_else(|| self.text_of("an expression"), |template| Ok(&template.written))
    }

    /// Outside expressions, a bare `null` is YAML's way to say nothing.
    pub fn word(&self, what: &str) -> Result<&str, Mistake> {
        match &self.content {
            Content::Scalar { text, plain: true } if &**text == "null" => {
                Err(self.mistake(format_args!("expected {what}, found nothing")))
            }
            _ => self.text_of(what),
        }
    }

    /// The name of an application, source, pipeline or store.
    pub fn name(&self) -> Result<&str, Mistake> {
        let name = self.word("a name")?;
        check_name(name).map(|()| name).map_err(|error| self.mistake(error))
    }

    pub fn topic(&self) -> Result<String, Mistake> {
        let topic = self.word("a topic's name")?;
        rillway_record::check_topic(topic).map(|()| topic.into()).map_err(|error| self.mistake(error))
    }

    pub fn list(&self) -> Result<&[Yaml], Mistake> {
        if let Content::List(items) = &self.content { Ok(items) } else { Err(self.expected("a list")) }
    }

    pub fn one_or_many(&self) -> &[Yaml] {
        self.list().unwrap_or(std::slice::from_ref(self))
    }

    /// A mapping's entries, in order. No key repeats.
    pub fn entries(&self) -> Result<Vec<(&Yaml, &Yaml)>, Mistake> {
        let Content::Map(items) = &self.content else { return Err(self.expected("a mapping")) };
        let mut seen = std::collections::HashSet::new();
        let entry = |pair: &'_ [Yaml; 2]| match pair[0].text_of("a key")? {
            key if seen.insert(key.to_owned()) => Ok(()),
            key => Err(pair[0].mistake(format_args!("`{key}` is given twice"))),
        };
        let pairs = items.as_chunks::<2>().0;
        pairs.iter().try_for_each(entry)?;
        Ok(pairs.iter().map(|[key, value]| (key, value)).collect())
    }

    /// A mapping's key with this name, and its value.
    pub fn entry(&self, name: &str) -> Option<&[Yaml; 2]> {
        let Content::Map(items) = &self.content else { return None };
        items.as_chunks().0.iter().find(|[key, _]| key.text_of("a key") == Ok(name))
    }

    pub fn get(&self, name: &str) -> Option<&Yaml> {
        self.entry(name).map(|[_, value]| value)
    }

    pub fn fields(&self, declared: Kind) -> Result<Fields<'_>, Mistake> {
        self.fields_among(&Vec::from_iter(declared.keys().iter().map(|key| key.name)))
    }

    pub fn fields_among(&self, known: &[&str]) -> Result<Fields<'_>, Mistake> {
        if !self.is_nothing() && !self.is_map() {
            let Mistake { message, span } = self.expected("a mapping");
            return Err(Mistake { message: format!("{message}; its keys are {}", known.join(", ")), span });
        }
        for (key, value) in if self.is_nothing() { Vec::new() } else { self.entries()? } {
            key.one_of("key", known)
                .map_err(|mistake| if value.is_nothing() { with_comma_hint(mistake) } else { mistake })?;
        }
        Ok(Fields { whole: self })
    }

    /// The index of this text among `choices`.
    pub fn one_of(&self, what: &str, choices: &[&str]) -> Result<usize, Mistake> {
        let text = self.text_of(&format!("a {what}"))?;
        choices.iter().position(|choice| *choice == text).ok_or_else(|| {
            let advice = match did_you_mean(text, choices.iter().copied()) {
                none if none.is_empty() && !choices.is_empty() => format!("; the choices are {}", choices.join(", ")),
                nearest => nearest,
            };
            self.mistake(format_args!("unknown {what} `{text}`{advice}"))
        })
    }

    pub fn choice<T: Clone>(&self, what: &str, choices: &[(&str, T)]) -> Result<T, Mistake> {
        Ok(choices[self.one_of(what, &names(choices))?].1.clone())
    }

    pub fn flag(&self) -> Result<bool, Mistake> {
        self.choice("truth value", &[("true", true), ("false", false)])
    }

    pub fn count(&self) -> Result<u32, Mistake> {
        let text = self.text_of("a whole number")?;
        text.parse().map_err(|_| self.mistake(format_args!("`{text}` is not a whole number from 0 to {}", u32::MAX)))
    }

    pub fn duration(&self) -> Result<Duration, Mistake> {
        time::parse_duration(self.text_of("a duration")?).map_err(|error| self.mistake(error))
    }

    pub fn millis(&self) -> Result<i64, Mistake> {
        Ok(self.duration()?.as_millis() as i64)
    }

    pub fn bytes(&self) -> Result<u64, Mistake> {
        let text = self.text_of("a size")?;
        let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()).filter(|bytes| *bytes <= 1 << 50);
        size.ok_or_else(|| self.mistake(format_args!("`{text}` is not a size such as 64MiB")))
    }
}

pub(super) fn with_comma_hint(mistake: Mistake) -> Mistake {
    let message = format!("{} (inside {{ }}, an expression that holds a comma needs quotes)", mistake.message);
    Mistake { message, ..mistake }
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Yaml> {
        self.whole.get(key)
    }

    pub fn need(&self, key: &str) -> Result<&'a Yaml, Mistake> {
        self.get(key).ok_or_else(|| self.whole.mistake(format_args!("`{key}` is missing")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Yaml) -> Result<T, Mistake>,
    ) -> Result<Option<T>, Mistake> {
        self.get(key).map(read).transpose()
    }

    pub fn choice<T: Clone>(&self, key: &str, what: &str, choices: &[(&str, T)]) -> Result<Option<T>, Mistake> {
        self.optional(key, |yaml| yaml.choice(what, choices))
    }

    /// The one of `keys` that is given, with its value.
    pub fn exactly_one<'k>(&self, keys: &'k [impl AsRef<str>]) -> Result<(&'k str, &'a Yaml), Mistake> {
        let keys = Vec::from_iter(keys.iter().map(AsRef::as_ref));
        match Vec::from_iter(keys.iter().filter_map(|key| Some((*key, self.get(key)?))))[..] {
            [only] => Ok(only),
            _ => Err(self.whole.mistake(format_args!("give exactly one of {}", keys.join(", ")))),
        }
    }

    /// Refuses keys that are valid elsewhere, but not with the others given here.
    pub fn refuse(&self, keys: &[impl AsRef<str>], why: &str) -> Result<(), Mistake> {
        let given = keys.iter().map(AsRef::as_ref).find_map(|key| Some((key, self.get(key)?)));
        given.map_or(Ok(()), |(key, value)| Err(value.mistake(format_args!("`{key}` {why}"))))
    }
}
