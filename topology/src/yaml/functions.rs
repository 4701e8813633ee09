//! `functions`.

use rillway_plan::{Body, Function, Mistake};

use super::ReadFile;
use super::keys::{Kind, Kind::*, key};
use super::tree::Yaml;

pub(super) const FUNCTION: Kind = Section(&[&[
    key("python", Text, "The path of a Python file that defines it, from the topology's folder."),
    key("batch", Flag, "With `true`, the Python function takes a list for each argument, and returns a list."),
    key("http", Text, "The address of a service that answers its calls."),
    key("timeout", Duration, "How long one batch of calls may take. By default 10s."),
    key("cache", Duration, "How long an answer also stands for later calls with the same arguments."),
]]);

pub(super) fn read(all: &Yaml, read_file: ReadFile<'_>) -> Result<Vec<Function>, Mistake> {
    let mut functions = Vec::new();
    for (named, declared) in all.entries()? {
        let (name, fields) = (named.text_of("a function's name")?, declared.fields(FUNCTION)?);
        let (kind, place) = fields.exactly_one(&["python", "http"])?;
        let body = if kind == "python" {
            let (path, batch) = (place.text_of("a file's path")?, fields.optional("batch", Yaml::flag)? == Some(true));
            read_file(path).map_err(Mistake::new).and_then(|text| Body::python(name, path, &text, batch))
        } else {
            fields.refuse(&["batch"], "is for Python; a service always gets its calls in batches")?;
            Body::http(place.text_of("an address")?)
        };
        let (timeout, cache) = (fields.optional("timeout", Yaml::duration)?, fields.optional("cache", Yaml::duration)?);
        let function = Function::new(name, body.map_err(|it| it.or_at(Some(&place.span)))?, timeout, cache);
        function.check(&functions).map_err(|it| it.or_at(Some(&named.span)))?;
        functions.push(function);
    }
    Ok(functions)
}
