//! The dashboard's files, served from the binary.

use actix_web::web::ServiceConfig;

pub fn routes(_config: &mut ServiceConfig) {}
