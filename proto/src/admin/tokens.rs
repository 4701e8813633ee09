//! Creating, listing and revoking tokens for some applications and topics.

use reqwest::Method;
use rillway_record::check_name;
use serde::{Deserialize, Serialize};

use super::client::{AdminClient, AdminError, Repeat, valid};
use crate::access::ScopedToken;

/// The one answer that ever holds the token's text. It has no `Debug`, so that nothing prints it by chance.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct TokenCreated {
    pub token: String,
}

impl AdminClient {
    pub async fn create_token(&self, token: &ScopedToken) -> Result<TokenCreated, AdminError> {
        self.call(Method::POST, &["tokens"], Repeat::Never, |request| request.json(token)).await
    }

    pub async fn tokens(&self) -> Result<Vec<ScopedToken>, AdminError> {
        self.get(&["tokens"]).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), AdminError> {
        self.remove(&["tokens", valid(name, check_name)?]).await
    }
}
