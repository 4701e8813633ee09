mod aggregation;
mod compilation;
mod fixture;
mod manual;
mod tables;
mod variables;
