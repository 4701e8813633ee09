//! The admin routes about tokens for some applications and topics.

use actix_web::web::{Data, Json, Path};
use rillway_plan::AddressPrefix;
use rillway_proto::access::{ScopedToken, new_secret};
use rillway_proto::admin::{ErrorKind, TokenCreated};
use rillway_record::{check_name, did_you_mean};

use super::api::Api;
use super::{Answer, refuse};
use crate::cluster::{Change, MAX_TOKENS, StoredToken};
use crate::node::Node;

/// Events call the tokens that servers are started with by these names.
const RESERVED: [&str; 3] = ["admin", "read", "cluster"];
/// All tokens are part of each Raft snapshot.
const MAX_TOKEN_BYTES: usize = 8 << 10;

pub fn routes(api: &mut Api) {
    api.get("/tokens", "List the tokens for some applications and topics", list);
    api.post("/tokens", "Create a token for some applications and topics", create);
    api.delete("/tokens/{name}", "Revoke a token", revoke);
}

async fn list(node: Data<Node>) -> Json<Vec<ScopedToken>> {
    Json(node.raft.cluster().tokens.values().map(|stored| ScopedToken::clone(&stored.token)).collect())
}

async fn create(node: Data<Node>, Json(token): Json<ScopedToken>) -> Answer<TokenCreated> {
    check(&token).map_err(|mistake| refuse(ErrorKind::Invalid, mistake))?;
    if node.settings.access.current().tokens.is_open() {
        let message =
            "this cluster lets anybody do anything, so a token would limit nothing; start it with --admin-token";
        return Err(refuse(ErrorKind::Conflict, message));
    }
    let (name, (secret, digest)) = (token.name.clone(), new_secret());
    node.at_most_once(node.record(vec![Change::CreateToken(StoredToken { digest, token: token.into() })])).await?;
    match node.raft.cluster().tokens.get(&name) {
        Some(stored) if stored.digest == digest => Ok(Json(TokenCreated { token: secret })),
        Some(_) => Err(refuse(
            ErrorKind::Conflict,
            format_args!("there is a token `{name}`; revoke it, or choose another name"),
        )),
        None => {
            Err(refuse(ErrorKind::TooLarge, format_args!("the cluster has {MAX_TOKENS} tokens, which is the limit")))
        }
    }
}

fn check(token: &ScopedToken) -> Result<(), String> {
    let ScopedToken { name, applications, topics, allow_http, .. } = token;
    check_name(name).map_err(|error| error.to_string())?;
    applications.check().and(topics.check()).map_err(|mistake| mistake.message)?;
    allow_http.iter().try_for_each(|prefix| prefix.parse::<AddressPrefix>().map(drop))?;
    if RESERVED.contains(&name.as_str()) {
        Err(format!("`{name}` is what events call the server's own token; choose another name"))
    } else if applications.0.is_empty() && topics.0.is_empty() {
        Err("the token would be for nothing; give --application or --topic".into())
    } else if serde_json::to_vec(token).is_ok_and(|json| json.len() > MAX_TOKEN_BYTES) {
        Err(format!("a token's globs and addresses may take {MAX_TOKEN_BYTES} bytes in all"))
    } else {
        Ok(())
    }
}

async fn revoke(node: Data<Node>, name: Path<String>) -> Answer<()> {
    let names = Vec::from_iter(node.raft.cluster().tokens.keys().cloned());
    if !names.contains(&name) {
        let hint = did_you_mean(&name, names.iter().map(String::as_str));
        return Err(refuse(ErrorKind::NotFound, format_args!("there is no token `{}`{hint}", name.escape_debug())));
    }
    node.record(vec![Change::RevokeToken(name.into_inner())]).await?;
    Ok(Json(()))
}
