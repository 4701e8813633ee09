//! Keeps a header that names a schema from leaving with other bytes than those that it describes.

use rillway_record::Headers;

use super::Context;

impl Context<'_> {
    /// [`Headers::without_stale_ids`], judged by the input that led to the record in hand.
    #[inline]
    pub fn without_stale_ids(&self, headers: &Headers, written: [Option<&[u8]>; 2]) -> Option<Headers> {
        if headers.is_empty() {
            return None;
        }
        headers.without_stale_ids(written, self.batch.raw(self.tag.position.index).map(|(.., raw)| raw))
    }
}
