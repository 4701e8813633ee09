//! What every step is read with: the builder so far, and what each name stands for.

use std::collections::HashMap;

use super::ReadFile;
use super::parameters::Parameters;
use super::tree::Yaml;
use crate::builder::{Builder, GlobalTable, Grouped, Stream, Table};

/// What a source, or a pipeline up to some step, gives.
#[derive(Clone)]
pub(super) enum Flow {
    Stream(Stream),
    Table(Table),
    Global(GlobalTable),
    /// Several, with their pipelines' names, are the inputs of a cogroup.
    Grouped(Vec<(String, Grouped)>),
    /// Only its arms can be read.
    Branched,
}

impl Flow {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Stream(_) => "a stream",
            Self::Table(_) => "a table",
            Self::Global(_) => "a global table",
            Self::Grouped(_) => "grouped records",
            Self::Branched => "a branch, which is the last step",
        }
    }
}

pub(super) struct Lowering<'a> {
    pub text: &'a str,
    pub read_file: ReadFile<'a>,
    pub parameters: &'a Parameters,
    pub builder: Builder,
    /// The name of each pipeline and branch arm, with the pipeline that defines it.
    pub defined_by: Vec<(&'a str, &'a str, &'a Yaml)>,
    pub flows: HashMap<String, Flow>,
    /// The pipelines that are being lowered, outermost first.
    pub open: Vec<&'a str>,
    pub parts: usize,
}
