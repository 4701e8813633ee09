//! The admin routes that say how an application fares, and why.

use actix_web::web::ServiceConfig;

pub fn routes(_config: &mut ServiceConfig) {}
