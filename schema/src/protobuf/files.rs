//! Parses a `.proto` file with those that it imports.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, UninterpretedOption};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};
use rillway_record::DataError;

use super::built_in::{built_in, is_known_to_registries};
use crate::sources::Sources;

const MAIN: &str = "schema.proto";

struct Resolver(Sources);

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let given = self.0.imports.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let mut known = [(MAIN, self.0.text.as_str())].into_iter().chain(given);
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            let text = known.find(|(known, _)| *known == name).map(|(_, text)| text.into());
            open(name, &text.or_else(|| built_in(name)).ok_or(missing)?)
        })
    }
}

/// Some registries keep a schema as its client sent it, which may be a descriptor in base64.
fn open(name: &str, text: &str) -> Result<File, Error> {
    let encoded =
        BASE64_STANDARD.decode(text).ok().and_then(|bytes| File::decode_file_descriptor_proto(&bytes[..]).ok());
    let mut file = encoded.map_or_else(|| File::from_source(name, text), Ok)?.file_descriptor_proto().clone();
    (file.name, file.options, file.service) = (Some(name.into()), None, Vec::new());
    drop_options(&mut file.message_type, &mut file.enum_type, &mut file.extension);
    Ok(File::from_file_descriptor_proto(file))
}

/// Keeps only the options that bear on records. Confluent's parser takes options that no import declares,
/// and Connect's converter relies on that for `confluent.field_meta`.
fn drop_options(
    messages: &mut [DescriptorProto],
    enums: &mut [EnumDescriptorProto],
    fields: &mut [FieldDescriptorProto],
) {
    let keep = |options: &mut Vec<UninterpretedOption>, name: &str| {
        options.retain(|option| matches!(&option.name[..], [only] if only.name_part == name && !only.is_extension));
    };
    for field in fields {
        field.options.iter_mut().for_each(|it| keep(&mut it.uninterpreted_option, "packed"));
    }
    for choice in enums {
        choice.options.iter_mut().for_each(|it| keep(&mut it.uninterpreted_option, "allow_alias"));
        choice.value.iter_mut().for_each(|value| value.options = None);
    }
    for message in messages {
        message.options.iter_mut().for_each(|it| keep(&mut it.uninterpreted_option, "map_entry"));
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.extension_range.iter_mut().for_each(|range| range.options = None);
        drop_options(&mut message.nested_type, &mut message.enum_type, &mut message.field);
        drop_options(&mut [], &mut [], &mut message.extension);
    }
}

fn invalid(error: Error) -> DataError {
    // Only this form gives the line.
    DataError::new(format_args!("not a valid Protobuf schema: {error:?}"))
}

pub(super) fn parse(sources: &Sources) -> Result<FileDescriptor, DataError> {
    let mut compiler = Compiler::with_file_resolver(Resolver(sources.clone()));
    let pool = compiler.open_file(MAIN).map_err(invalid)?.descriptor_pool();
    if let Some(group) = pool.all_messages().find_map(|message| message.fields().find(|field| field.is_group())) {
        return Err(DataError::new(format_args!("`{}` is a group, which is not supported", group.full_name())));
    }
    Ok(pool.get_file_by_name(MAIN).expect("it was just opened"))
}

/// The names of the files that it imports, but for those that registries know without being given them.
pub(crate) fn imports(text: &str) -> Result<Vec<String>, DataError> {
    let mut names = open(MAIN, text).map_err(invalid)?.file_descriptor_proto().dependency.clone();
    names.retain(|name| !is_known_to_registries(name));
    Ok(names)
}
