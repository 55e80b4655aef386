//! JSON that loses nothing: numbers keep their digits and objects their order.
//!
//! General-purpose JSON trees round large numbers and keep the last of two equal keys. Hashes and
//! signatures must match those of nats-sinks byte for byte, so neither will do here.

mod canonical;
mod number;
mod outline;
mod parse;
mod tokens;
mod value;
mod white_space;
mod writer;

pub use canonical::push_canonical;
pub use number::Number;
pub use outline::Outline;
pub use parse::{MAX_DEPTH, SyntaxError, SyntaxFault, has_escaped_nul, validate};
pub use tokens::{Members, items, unquoted};
pub use value::{Json, Object};
pub use white_space::{compact, on_one_line, restore_white_space};
pub use writer::{JsonWriter, Style, WriteJson, push_escape};
