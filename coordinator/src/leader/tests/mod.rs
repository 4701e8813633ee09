mod failures;
mod moves;
mod script;
