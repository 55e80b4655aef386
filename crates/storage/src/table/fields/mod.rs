//! Typed fields: values taken from a message's payload, headers or subject, for a column each.

mod auto;
mod config;
mod convert;
mod digits;
mod extract;
mod infer;
mod lenient;
mod list;
mod path;
mod scan;
mod slice;
mod source;
mod time;
mod value;

pub use auto::{
    AutoColumn, AutoConfig, IgnoredKeys, Outlook, Stray, Unplaced, first_type, forms_of, shortened,
};
pub use config::{FieldConfig, FieldName};
pub use convert::Misfit;
pub use digits::Digits;
pub use extract::{Extraction, Revise, Revision};
pub use infer::{Inference, likely_time_unit, narrowest_type};
pub use list::{Fields, MAX_FIELDS};
pub use path::{ElementPath, JsonPath, Step};
pub use scan::{Scanner, Unreadable};
pub use slice::JsonSlice;
pub use source::{FieldSource, FieldSources};
pub use time::{TimeFormat, Unit, Zone};
pub use value::{Date, Decimal, DeclaredType, FieldType, Uuid, Value};

#[cfg(test)]
mod tests;
