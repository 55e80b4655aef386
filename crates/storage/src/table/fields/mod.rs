//! Typed fields: values taken from a message's payload, headers or subject, for a column each.

mod config;
mod convert;
mod digits;
mod extract;
mod infer;
mod lenient;
mod path;
mod scan;
mod value;

pub use config::{FieldConfig, FieldName, FieldSource};
pub use digits::Digits;
pub use extract::Fields;
pub use infer::Inference;
pub use path::{JsonPath, Step};
pub use scan::{Scanner, Unreadable};
pub use value::{Date, Decimal, FieldType, Value};

#[cfg(test)]
mod tests;
