mod config;
mod folder;
mod memory;
mod partitions;
mod protocol;
mod schema;
mod streaming;
