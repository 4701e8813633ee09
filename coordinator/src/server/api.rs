//! The list of admin routes, from which routing and the OpenAPI document come.

use actix_web::http::Method;
use actix_web::{FromRequest, Handler, Responder, Route, web};

use super::signature::{Described, Operation};

#[derive(Default)]
pub struct Api {
    pub endpoints: Vec<Endpoint>,
}

pub struct Endpoint {
    pub method: Method,
    /// The path below the API's prefix.
    pub path: &'static str,
    pub summary: &'static str,
    pub needs_leader: bool,
    pub route: Route,
    pub describe: fn(&mut Operation),
}

/// A handler whose signature tells what it takes and gives.
pub trait Documented<Args>: Handler<Args, Output: Responder + Described + 'static> {}

impl<Args, F: Handler<Args, Output: Responder + Described + 'static>> Documented<Args> for F {}

pub trait Arguments: FromRequest + Described + 'static {}

impl<Args: FromRequest + Described + 'static> Arguments for Args {}

impl Api {
    pub fn get<A: Arguments>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Documented<A>,
    ) -> &mut Endpoint {
        self.add(Method::GET, path, summary, handler)
    }

    pub fn post<A: Arguments>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Documented<A>,
    ) -> &mut Endpoint {
        self.add(Method::POST, path, summary, handler)
    }

    pub fn delete<A: Arguments>(
        &mut self,
        path: &'static str,
        summary: &'static str,
        handler: impl Documented<A>,
    ) -> &mut Endpoint {
        self.add(Method::DELETE, path, summary, handler)
    }

    fn add<A: Arguments, F: Documented<A>>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: F,
    ) -> &mut Endpoint {
        let route = web::method(method.clone()).to(handler);
        let describe: fn(&mut Operation) = |operation| {
            A::as_input(operation);
            <F::Output as Described>::as_output(operation);
        };
        self.endpoints.push(Endpoint { method, path, summary, needs_leader: true, route, describe });
        self.endpoints.last_mut().expect("one was just added")
    }
}

impl Endpoint {
    /// Lets the coordinator that is asked answer, whether or not it leads.
    pub fn on_any_coordinator(&mut self) {
        self.needs_leader = false;
    }
}
