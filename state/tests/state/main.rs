mod layouts;
mod shelves;
mod store_model;
