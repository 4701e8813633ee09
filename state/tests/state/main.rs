mod backends;
mod layouts;
mod store_model;
