mod absent_keys;
mod backends;
mod layouts;
mod store_model;
