//! Writes a message's fields as JSON.

use std::collections::BTreeMap;

use prost_reflect::{EnumDescriptor, Kind, Value};

use super::schema::{Field, Message, Schema, Shape};
use super::wire::{Entries, Entry, NOT_PROTOBUF, Splitter, Wire};
use crate::decode::fault::{Decoded, Fault};
use crate::decode::input::{Input, unzigzag};
use crate::decode::output::Output;

impl Schema {
    /// Reads all of `input` as the message at `position`.
    pub fn message(&self, position: usize, input: &mut Input<'_>, out: &mut Output) -> Decoded {
        let mut writer = Writer {
            schema: self,
            splitter: Splitter::default(),
            out,
        };
        writer.message(position, &[Entry::whole(std::mem::take(&mut input.0))])
    }
}

pub(super) struct Writer<'a> {
    pub schema: &'a Schema,
    pub splitter: Splitter,
    pub out: &'a mut Output,
}

impl Writer<'_> {
    pub fn message(&mut self, position: usize, parts: &[Entry<'_>]) -> Decoded {
        let message = &self.schema.messages[position];
        let entries = self.splitter.split(parts)?;
        if let Some(kind) = message.well_known {
            return self.well_known(kind, message, &entries);
        }
        self.out.open('{')?;
        self.members(message, &entries)?;
        self.out.close('}')
    }

    pub fn members(&mut self, message: &Message, entries: &Entries<'_>) -> Decoded {
        for field in &message.fields {
            let found = entries.of(field);
            if found.is_empty() && matches!(field.shape, Shape::Optional(None)) {
                continue;
            }
            self.out.key(&field.key)?;
            self.field(field, found)?;
        }
        Ok(())
    }

    pub fn field(&mut self, field: &Field, found: &[Entry<'_>]) -> Decoded {
        match (&field.shape, found) {
            (Shape::List, _) => self.list(field, found),
            (Shape::Map, _) => self.map(field, found),
            (Shape::Optional(Some(value)), []) => default(field, value, self.out),
            (Shape::Required, []) => {
                Err(format!("it lacks the required field {}", field.full_name).into())
            }
            _ => self.single(field, found),
        }
    }

    /// Of several scalars the last counts, and several messages are merged.
    fn single(&mut self, field: &Field, found: &[Entry<'_>]) -> Decoded {
        match field.message {
            Some(position) => self.message(position, found),
            None => scalar(field, last_or_zero(field, found), self.out),
        }
    }

    fn list(&mut self, field: &Field, found: &[Entry<'_>]) -> Decoded {
        let zero = field.zero();
        self.out.open('[')?;
        for entry in found {
            match entry.wire {
                Wire::Bytes(packed) if !matches!(zero, Wire::Bytes(_)) => {
                    let mut input = Input(packed);
                    while !input.is_empty() {
                        self.out.item()?;
                        scalar(field, zero.read_like(&mut input)?, self.out)?;
                    }
                }
                _ => {
                    self.out.item()?;
                    self.single(field, &[*entry])?;
                }
            }
        }
        self.out.close(']')
    }

    /// Of two entries with one key the last counts.
    fn map(&mut self, field: &Field, found: &[Entry<'_>]) -> Decoded {
        let schema = self.schema;
        let pair = field.message.map(|it| &*schema.messages[it].fields);
        let Some([key, value]) = pair else {
            return Err(NOT_PROTOBUF.into());
        };
        let mut by_key = BTreeMap::new();
        for entry in found {
            let entries = self.splitter.split(&[*entry])?;
            by_key.insert(last_or_zero(key, entries.of(key)), entries);
        }
        self.out.open('{')?;
        for (wire, entries) in by_key {
            let start = self.out.begin_key()?;
            scalar(key, wire, self.out)?;
            self.out.end_key(start)?;
            self.single(value, entries.of(value))?;
        }
        self.out.close('}')
    }
}

fn last_or_zero<'a>(field: &Field, found: &[Entry<'a>]) -> Wire<'a> {
    found.last().map_or(field.zero(), |entry| entry.wire)
}

/// Integers are cut to the width of their type, as the format prescribes.
fn scalar(field: &Field, wire: Wire<'_>, out: &mut Output) -> Decoded {
    match (&field.kind, wire) {
        (Kind::Double, Wire::Fixed64(bits)) => out.float(f64::from_bits(bits)),
        (Kind::Float, Wire::Fixed32(bits)) => out.float(f32::from_bits(bits)),
        (Kind::Int32, Wire::Varint(bits)) => out.integer(bits as i32),
        (Kind::Uint32, Wire::Varint(bits)) => out.integer(bits as u32),
        (Kind::Sint32, Wire::Varint(bits)) => out.integer(unzigzag((bits as u32).into())),
        (Kind::Sint64, Wire::Varint(bits)) => out.integer(unzigzag(bits)),
        (Kind::Int64, Wire::Varint(bits)) | (Kind::Sfixed64, Wire::Fixed64(bits)) => {
            out.integer(bits.cast_signed())
        }
        (Kind::Uint64, Wire::Varint(bits)) | (Kind::Fixed64, Wire::Fixed64(bits)) => {
            out.integer(bits)
        }
        (Kind::Fixed32, Wire::Fixed32(bits)) => out.integer(bits),
        (Kind::Sfixed32, Wire::Fixed32(bits)) => out.integer(bits.cast_signed()),
        (Kind::Bool, Wire::Varint(bits)) => out.boolean(bits != 0),
        (Kind::Enum(values), Wire::Varint(bits)) => enum_value(values, bits as i32, out),
        (Kind::String, Wire::Bytes(bytes)) => out.utf8(bytes),
        (Kind::Bytes, Wire::Bytes(bytes)) => out.bytes(bytes),
        _ => Err(another_type(field)),
    }
}

fn another_type(field: &Field) -> Fault {
    format!(
        "its field {} has another type than in the schema",
        field.full_name
    )
    .into()
}

/// A number that the schema does not name stays a number.
fn enum_value(values: &EnumDescriptor, number: i32, out: &mut Output) -> Decoded {
    match values.get_value(number) {
        Some(_) if values.full_name() == "google.protobuf.NullValue" => out.null(),
        Some(value) => out.string(value.name()),
        None => out.integer(number),
    }
}

fn default(field: &Field, value: &Value, out: &mut Output) -> Decoded {
    match (value, &field.kind) {
        (Value::Bool(truth), _) => out.boolean(*truth),
        (Value::I32(number), _) => out.integer(*number),
        (Value::I64(number), _) => out.integer(*number),
        (Value::U32(number), _) => out.integer(*number),
        (Value::U64(number), _) => out.integer(*number),
        (Value::F32(number), _) => out.float(*number),
        (Value::F64(number), _) => out.float(*number),
        (Value::String(text), _) => out.string(text),
        (Value::Bytes(bytes), _) => out.bytes(bytes),
        (Value::EnumNumber(number), Kind::Enum(values)) => enum_value(values, *number, out),
        _ => Err(another_type(field)),
    }
}
