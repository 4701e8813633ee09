//! The tokens that were created for some applications and topics. Only their hashes are kept.

use std::sync::Arc;

use rillway_proto::access::{Digest, ScopedToken};
use serde::{Deserialize, Serialize};

use super::Cluster;

pub const MAX_TOKENS: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredToken {
    pub digest: Digest,
    pub token: Arc<ScopedToken>,
}

impl Cluster {
    pub(super) fn create_token(&mut self, stored: StoredToken) {
        let ScopedToken { name, role, applications, topics, .. } = &*stored.token;
        if self.tokens.len() < MAX_TOKENS && !self.tokens.contains_key(name) {
            let message =
                format!("Token {name} was created, as {role}. Applications: {applications}. Topics: {topics}.");
            self.add_event(None, None, None, message);
            self.tokens.insert(name.clone(), stored);
        }
    }

    pub(super) fn revoke_token(&mut self, name: &str) {
        if self.tokens.remove(name).is_some() {
            self.add_event(None, None, None, format!("Token {name} was revoked."));
        }
    }

    /// A hash of random bytes tells nothing of them, so the time that this takes may vary.
    pub fn token_with(&self, digest: &Digest) -> Option<Arc<ScopedToken>> {
        self.tokens.values().find(|stored| stored.digest == *digest).map(|stored| stored.token.clone())
    }
}
