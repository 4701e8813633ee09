//! Sources and sinks.

use std::sync::Arc;

use rillway_plan::{Mistake, Op, Shape, Sink, SinkTopic, Source, SourceKind, Start, StoreOptions, Topics, Work};
use rillway_record::{Format, FormatReference, Formats, check_topic};
use rillway_schema::EnvelopeReader;

use super::{Builder, GlobalTable, Provenance, Stream, Table};

impl Builder {
    pub fn stream(&mut self, source: Source) -> Result<Stream, Mistake> {
        self.source(source, SourceKind::Stream)
    }

    pub fn table(&mut self, source: Source, store: StoreOptions) -> Result<Table, Mistake> {
        let updates = self.source(source, SourceKind::Table)?;
        self.to_table(updates, store)
    }

    /// The records of a stream, or the updates that a table is made of.
    pub fn source(&mut self, mut source: Source, kind: SourceKind) -> Result<Stream, Mistake> {
        self.check_source(&mut source)?;
        // Equal keys have other bytes, and so other partitions, under another version of their schema.
        source.misplaced_keys |= matches!(source.formats.key, Format::Schema(_));
        // Its producer hashed a key with the envelope around it.
        source.misplaced_keys |= source.envelope.is_some() && source.formats.key == Format::String;
        let (window, has_own_time) = (source.formats.window, source.timestamp.is_some());
        let stream = Stream { node: self.add_node(Work::Source(source, kind), Vec::new()), output: 0, window };
        self.provenance(stream).has_own_time = has_own_time;
        Ok(stream)
    }

    pub fn global_table(&mut self, mut source: Source, store: StoreOptions) -> Result<GlobalTable, Mistake> {
        self.check_source(&mut source)?;
        let refuse = |what| Err(Mistake::new(format_args!("a global table {what}")));
        match &store {
            _ if source.topics.names().len() != 1 => return refuse("reads exactly one topic"),
            _ if source.start != Start::Earliest => return refuse("always reads its topic from the start"),
            _ if source.misplaced_keys => return refuse("is whole on every worker, so it takes no `repartition`"),
            StoreOptions { repartition: Some(_), .. } => return refuse("is never repartitioned"),
            StoreOptions { versioned: Some(_), .. } => return refuse("cannot be versioned"),
            _ if store.eviction().evicts() => return refuse("keeps every row, so it takes no `ttl` or `max_entries`"),
            _ => {}
        }
        let id = self.add_store(&StoreOptions { changelog: false, ..store }, Shape::KeyValue(Default::default()))?;
        self.graph.stores[id.0].global = Some(source);
        Ok(GlobalTable(id))
    }

    /// The stream says whether the keys have windows, whatever the sink's formats do.
    pub fn sink(&mut self, stream: Stream, mut sink: Sink) -> Result<(), Mistake> {
        if let SinkTopic::Named(name) = &sink.topic {
            check_topic(name).map_err(Mistake::new)?;
        }
        sink.formats.window = stream.window;
        self.refer_to_code(&mut sink.formats);
        let stream = self.in_order(stream, &sink.topic);
        self.then(stream, Op::Sink(sink));
        Ok(())
    }

    /// Writes to a user's topic, and goes on with what is read back from it.
    pub fn through(&mut self, stream: Stream, sink: Sink) -> Result<Stream, Mistake> {
        let SinkTopic::Named(topic) = sink.topic.clone() else {
            return Err(Mistake::new("`through` needs a topic with a fixed name"));
        };
        let (topics, formats) = (Topics::Named(vec![topic]), Formats { window: stream.window, ..sink.formats.clone() });
        self.sink(stream, sink)?;
        let (envelope, timestamp, start, check, misplaced_keys) = Default::default();
        let read = self.stream(Source { topics, formats, envelope, timestamp, start, check, misplaced_keys })?;
        // The topic carries no marks, so nothing tells when its windows have settled.
        *self.provenance(read) = Provenance { settles_after: None, scattered_by: None, ..*self.provenance(stream) };
        Ok(read)
    }

    fn check_source(&mut self, source: &mut Source) -> Result<(), Mistake> {
        if matches!(&source.topics, Topics::Named(names) if names.is_empty()) {
            return Err(Mistake::new("a source needs at least one topic"));
        }
        source.topics.names().iter().try_for_each(|topic| check_topic(topic).map_err(Mistake::new))?;
        source.envelope.map(|it| EnvelopeReader::new(it, &source.formats)).transpose().map_err(Mistake::new)?;
        self.refer_to_code(&mut source.formats);
        Ok(())
    }

    /// Moves custom formats to the topology's code.
    fn refer_to_code(&mut self, formats: &mut Formats) {
        for format in [&mut formats.key, &mut formats.value] {
            if let Format::Custom(custom) = format {
                *custom =
                    Arc::new(FormatReference { name: custom.name().into(), code: self.closure(custom.clone()).0 });
            }
        }
    }
}
