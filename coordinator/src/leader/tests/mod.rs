mod failures;
mod moves;
mod rollouts;
mod script;
