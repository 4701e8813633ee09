//! `internal_topics`, and `repartition` as a step or beside a `store`.

use rillway_plan::{InternalTopics, Mistake, Repartition, TopicOptions, check_setting};

use super::fields::Fields;
use super::keys::{Key, Kind, Kind::*, key};
use super::tree::Yaml;

pub(super) const FOR_ALL: Kind = Section(&[&[key("prefix", Text, "Stands before the application's name.")], OPTIONS]);
pub(super) const REPARTITION: Kind =
    Either(&[Nothing, Text, Section(&[&[key("name", Text, "Stands for the store in topics' names.")], OPTIONS])]);
const OPTIONS: &[Key] = &[
    key("partitions", Count, "The partition count of a repartition. By default that of the records before it."),
    key("replication", Count, "The replication factor. By default the brokers decide."),
    key("config", Named(&Either(&[Text, Flag, Number])), "Topic settings, by Kafka's names."),
];

pub(super) fn for_all(yaml: &Yaml) -> Result<InternalTopics, Mistake> {
    let fields = yaml.fields(FOR_ALL)?;
    let chosen = InternalTopics {
        prefix: fields.optional("prefix", Yaml::topic)?,
        partitions: fields.optional("partitions", Yaml::count)?,
        options: options(&fields)?,
    };
    chosen.check().map(|()| chosen).map_err(|mistake| mistake.or_at(Some(&yaml.span)))
}

/// A name alone will do.
pub(super) fn repartition(yaml: &Yaml) -> Result<Repartition, Mistake> {
    if yaml.text_of("a name").is_ok() {
        return Ok(Repartition { name: Some(yaml.name()?.into()), ..Repartition::default() });
    }
    let fields = yaml.fields(REPARTITION)?;
    Ok(Repartition {
        name: fields.optional("name", Yaml::name)?.map(String::from),
        partitions: fields.optional("partitions", Yaml::count)?,
        options: options(&fields)?,
    })
}

fn options(fields: &Fields<'_>) -> Result<TopicOptions, Mistake> {
    let setting = |(name, value): (&Yaml, &Yaml)| {
        let (name, text) = (name.text_of("a setting's name")?, value.text_of("a setting's value")?);
        check_setting(name, text).map_err(|mistake| mistake.or_at(Some(&value.span)))?;
        Ok((name.to_owned(), text.to_owned()))
    };
    Ok(TopicOptions {
        replication: fields.optional("replication", Yaml::count)?,
        config: fields
            .optional("config", |yaml| yaml.entries()?.into_iter().map(setting).collect())?
            .unwrap_or_default(),
    })
}
