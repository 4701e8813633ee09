mod aggregation;
mod compilation;
mod differential;
mod fixture;
mod manual;
mod sums;
mod tables;
mod variables;
