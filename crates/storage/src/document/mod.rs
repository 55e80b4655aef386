//! The JSON document that describes one record, which most sinks store with small variations.

pub mod read;
mod write;

pub use write::{
    Extra, Layout, Metadata, Storage, USUAL_OVERHEAD_BYTES, fits_a_line, joined_labels,
};
