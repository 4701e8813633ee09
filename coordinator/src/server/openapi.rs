//! The OpenAPI document, read off the table of routes and the signatures of their handlers.

use std::collections::BTreeMap;

use actix_web::web::Json;
use rillway_proto::access::Level;
use rillway_proto::admin::{ApiError, PREFIX};
use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};

use super::api::Endpoint;
use super::rights;
use super::signature::Operation;

pub async fn serve() -> Json<Value> {
    Json(document(&super::admin_routes().endpoints))
}

fn document(endpoints: &[Endpoint]) -> Value {
    let mut paths = json!({});
    let mut errors = Operation::default();
    let refusal = json!({"description": "A refusal", "content": errors.content::<ApiError>()});
    let mut schemas: BTreeMap<_, _> = errors.schemas.into_iter().collect();
    for endpoint in endpoints {
        let method = endpoint.method.as_str().to_lowercase();
        paths[format!("{PREFIX}{}", endpoint.path)][&method] = entry(endpoint, &mut schemas);
    }
    let token = |description: &str| json!({"type": "http", "scheme": "bearer", "description": description});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Rillway's admin API", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {"Refusal": refusal},
            "securitySchemes": {"admin": token("The admin token"), "read": token("The read-only token")},
        },
    })
}

fn entry(endpoint: &Endpoint, schemas: &mut BTreeMap<String, RefOr<Schema>>) -> Value {
    let names = endpoint.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let parameters =
        names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let mut operation = Operation { parameters: parameters.collect(), ..Operation::default() };
    (endpoint.describe)(&mut operation);
    schemas.extend(operation.schemas);
    let words = endpoint.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let (level, _) = rights::of(endpoint.method.as_str(), endpoint.path);
    let mut entry = json!({
        "operationId": words.fold(endpoint.method.as_str().to_lowercase(), |id, word| format!("{id}_{word}")),
        "summary": endpoint.summary,
        "parameters": operation.parameters,
        "responses": {"200": {"description": "Success"}, "default": {"$ref": "#/components/responses/Refusal"}},
        "security": if level == Level::Read { json!([{"read": []}, {"admin": []}]) } else { json!([{"admin": []}]) },
    });
    if let Some(content) = operation.body {
        entry["requestBody"] = json!({"required": true, "content": content});
    }
    if let Some(content) = operation.answer {
        entry["responses"]["200"]["content"] = content;
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::admin_routes;

    fn references(value: &Value) -> Vec<&str> {
        match value {
            Value::Object(fields) => {
                let own = fields.get("$ref").and_then(Value::as_str);
                fields.values().flat_map(references).chain(own).collect()
            }
            Value::Array(items) => items.iter().flat_map(references).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn every_route_has_an_entry_of_its_own() {
        let endpoints = admin_routes().endpoints;
        let document = document(&endpoints);
        for Endpoint { method, path, summary, .. } in &endpoints {
            let entry = &document["paths"][format!("{PREFIX}{path}")][method.as_str().to_lowercase()];
            assert_eq!(entry["summary"], *summary, "{method} {path}");
        }
        let create = &document["paths"]["/api/v1/topics"]["post"];
        assert_eq!(references(&create["requestBody"]), ["#/components/schemas/NewTopic"]);
        assert_eq!(references(&create["responses"]["200"]), ["#/components/schemas/TopicCreated"]);
        assert_eq!(document["components"]["schemas"]["NewTopic"]["required"], json!(["name", "partitions"]));
        assert_eq!(document["paths"]["/api/v1/events"]["get"]["parameters"][0]["in"], "query");
    }

    #[test]
    fn every_reference_leads_to_one_type() {
        let endpoints = admin_routes().endpoints;
        let document = document(&endpoints);
        for reference in references(&document) {
            assert!(document.pointer(&reference[1..]).is_some(), "{reference} is not defined");
        }
        for endpoint in &endpoints {
            let mut operation = Operation::default();
            (endpoint.describe)(&mut operation);
            for (name, schema) in operation.schemas {
                assert_eq!(document["components"]["schemas"][&name], json!(schema), "two types are called {name}");
            }
        }
    }
}
