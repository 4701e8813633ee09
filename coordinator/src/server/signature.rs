//! Reads what a route takes and gives off its handler's signature, for the OpenAPI document.

use actix_web::web::{Data, Json, Path, Query};
use actix_web::{HttpRequest, HttpResponse};
use rillway_proto::access::Caller;
use serde_json::{Value, json};
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, ToSchema};

/// What a route takes and gives.
#[derive(Default)]
pub struct Operation {
    pub parameters: Vec<Value>,
    pub body: Option<Value>,
    pub answer: Option<Value>,
    /// The named types that these refer to.
    pub schemas: Vec<(String, RefOr<Schema>)>,
}

impl Operation {
    pub fn content<T: ToSchema>(&mut self) -> Value {
        T::schemas(&mut self.schemas);
        let mut schema = json!(T::schema());
        if schema.get("properties").is_some() {
            self.schemas.push((T::name().into(), T::schema()));
            schema = json!({"$ref": format!("#/components/schemas/{}", T::name())});
        }
        json!({"application/json": {"schema": schema}})
    }
}

/// A part of a handler's signature.
pub trait Described {
    fn as_input(_: &mut Operation) {}
    fn as_output(_: &mut Operation) {}
}

impl<T: ?Sized> Described for Data<T> {}
/// The route's path names these parameters.
impl<T> Described for Path<T> {}
impl Described for Caller {}
impl Described for HttpRequest {}
impl Described for HttpResponse {}

impl<T: IntoParams> Described for Query<T> {
    fn as_input(operation: &mut Operation) {
        let parameters = T::into_params(|| Some(ParameterIn::Query));
        operation.parameters.extend(parameters.iter().map(|parameter| json!(parameter)));
    }
}

impl<T: ToSchema> Described for Json<T> {
    fn as_input(operation: &mut Operation) {
        operation.body = Some(operation.content::<T>());
    }

    fn as_output(operation: &mut Operation) {
        operation.answer = Some(operation.content::<T>());
    }
}

impl<T: Described, E> Described for Result<T, E> {
    fn as_output(operation: &mut Operation) {
        T::as_output(operation);
    }
}

impl Described for () {}

macro_rules! describe_arguments {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Described, $($rest: Described),*> Described for ($first, $($rest),*) {
            fn as_input(operation: &mut Operation) {
                $first::as_input(operation);
                $($rest::as_input(operation);)*
            }
        }
        describe_arguments!($($rest)*);
    };
}
describe_arguments!(A B C D E F);
