mod config;
mod folder;
mod memory;
mod protocol;
mod schema;
