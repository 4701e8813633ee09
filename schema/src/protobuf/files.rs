//! Parses a `.proto` file with those that it imports.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};
use rillway_record::DataError;

use crate::codec::Sources;

const MAIN: &str = "schema.proto";

/// Registries know these without being given them. Only what Rillway reads of them is declared.
const BUILT_IN: [(&str, &str); 3] = [
    (
        "confluent/type/decimal.proto",
        "syntax = 'proto3'; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "confluent/meta.proto",
        "syntax = 'proto3'; package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "google/type/date.proto",
        "syntax = 'proto3'; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
];

struct Resolver(Sources);

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let given = self.0.imports.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let mut known = [(MAIN, self.0.text.as_str())].into_iter().chain(given).chain(BUILT_IN);
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            known.find(|(known, _)| *known == name).map_or(Err(missing), |(_, text)| open(name, text))
        })
    }
}

/// Some registries keep a schema as its client sent it, which may be a descriptor in base64.
fn open(name: &str, text: &str) -> Result<File, Error> {
    match BASE64_STANDARD.decode(text).ok().and_then(|bytes| File::decode_file_descriptor_proto(&bytes[..]).ok()) {
        Some(file) => {
            let mut descriptor = file.file_descriptor_proto().clone();
            descriptor.name = Some(name.into());
            Ok(File::from_file_descriptor_proto(descriptor))
        }
        None => File::from_source(name, text),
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

/// The names of the files that it imports, but for those that are built in.
pub(crate) fn imports(text: &str) -> Result<Vec<String>, DataError> {
    let is_built_in =
        |name: &String| name.starts_with("google/protobuf/") || BUILT_IN.iter().any(|(known, _)| known == name);
    let mut names = open(MAIN, text).map_err(invalid)?.file_descriptor_proto().dependency.clone();
    names.retain(|name| !is_built_in(name));
    Ok(names)
}
