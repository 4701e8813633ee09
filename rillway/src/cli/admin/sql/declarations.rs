//! The streams and types that the shell has created. They are the last values of a compacted topic.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rillway_proto::admin::{AdminClient, Consume, NewTopic, Position, Produce};
use rillway_record::{RawRecord, time};

pub async fn read(client: &AdminClient, topic: &str) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    if !client.topics().await?.contains_key(topic) {
        return Ok(all);
    }
    for bounds in client.topic(topic).await?.partitions {
        let mut from = vec![Position { partition: bounds.partition, offset: bounds.start }];
        while from.first().is_some_and(|at| at.offset < bounds.end) {
            let page = client.consume(topic, &Consume { from, wait_ms: 500, ..Consume::default() }).await?;
            for record in page.records.into_iter().map(|consumed| consumed.record) {
                let key = String::from_utf8(record.key.map(|key| key.0).unwrap_or_default())?;
                match record.value {
                    Some(text) => all.insert(key, String::from_utf8(text.0).context("a declaration is not text")?),
                    None => all.remove(&key),
                };
            }
            from = page.next;
        }
    }
    Ok(all)
}

/// Without a text, it is removed.
pub async fn write(client: &AdminClient, topic: &str, key: &str, text: Option<&str>) -> Result<()> {
    if !client.topics().await?.contains_key(topic) {
        let new = NewTopic { name: topic.into(), partitions: 1, compact: true, retention_ms: None, replication: None };
        client.create_topic(&new).await?;
    }
    let record = RawRecord::new(Some(key.as_bytes()), text.map(str::as_bytes), time::now());
    client.produce(topic, &Produce { records: vec![record.into()] }).await?;
    Ok(())
}
