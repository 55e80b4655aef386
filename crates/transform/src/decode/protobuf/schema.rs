//! Protobuf's descriptors, reduced to what reading needs.

use std::collections::HashMap;

use prost_reflect::{
    DescriptorPool, ExtensionDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
    Value,
};

use super::well_known::WellKnown;
use super::wire::Wire;
use crate::decode::fault::Decoded;
use crate::decode::input::Input;

/// Messages are known by their positions in it.
pub(in crate::decode) struct Schema {
    pub(super) messages: Vec<Message>,
    positions: Positions,
    /// The messages of the file that a registry was asked for.
    top_level: Vec<usize>,
}

pub(super) struct Message {
    pub fields: Vec<Field>,
    pub well_known: Option<WellKnown>,
    nested: Vec<usize>,
}

pub(super) struct Field {
    pub number: u32,
    pub key: String,
    pub full_name: String,
    pub kind: Kind,
    /// The position of its type, if that is a message.
    pub message: Option<usize>,
    pub shape: Shape,
    /// The other fields of its `oneof`.
    pub rivals: Vec<u32>,
}

pub(super) enum Shape {
    /// When it is missing it has the zero of its type.
    Implicit,
    /// When it is missing it is left out, unless the schema gives it a default.
    Optional(Option<Value>),
    Required,
    List,
    Map,
}

impl Field {
    /// Its zero, which also shows its type on the wire.
    pub fn zero(&self) -> Wire<'static> {
        match self.kind {
            Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => Wire::Fixed64(0),
            Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => Wire::Fixed32(0),
            Kind::String | Kind::Bytes | Kind::Message(_) => Wire::Bytes(&[]),
            _ => Wire::Varint(0),
        }
    }
}

impl Schema {
    pub(super) fn new(pool: &DescriptorPool, file: Option<FileDescriptor>) -> Self {
        let names = pool.all_messages().map(|it| it.full_name().to_owned());
        let positions = Positions(names.zip(0..).collect());
        let messages = pool.all_messages().map(|it| positions.message(&it));
        Self {
            messages: messages.collect(),
            top_level: file.map_or_else(Vec::new, |file| positions.of_all(file.messages())),
            positions,
        }
    }

    pub fn position(&self, full_name: &str) -> Option<usize> {
        self.positions.0.get(full_name).copied()
    }

    pub fn names(&self) -> Vec<&str> {
        self.positions.0.keys().map(String::as_str).collect()
    }

    /// Reads the path of indexes by which Confluent's framing names a message of the file.
    pub fn indexed(&self, input: &mut Input<'_>) -> Decoded<usize> {
        let among = |positions: &[usize], index: i64| -> Decoded<usize> {
            let found = usize::try_from(index).ok().and_then(|at| positions.get(at));
            Ok(*found.ok_or("it names a message that its schema lacks")?)
        };
        // An empty path stands for the first message.
        let steps = input.zigzag()?;
        let first = if steps == 0 { 0 } else { input.zigzag()? };
        let mut position = among(&self.top_level, first)?;
        for _ in 1..steps {
            position = among(&self.messages[position].nested, input.zigzag()?)?;
        }
        Ok(position)
    }
}

struct Positions(HashMap<String, usize>);

impl Positions {
    fn of(&self, message: &MessageDescriptor) -> Option<usize> {
        self.0.get(message.full_name()).copied()
    }

    fn of_all(&self, messages: impl Iterator<Item = MessageDescriptor>) -> Vec<usize> {
        messages.filter_map(|it| self.of(&it)).collect()
    }

    fn message(&self, message: &MessageDescriptor) -> Message {
        let fields = message.fields().map(|it| self.field(&it));
        let extensions = message.extensions().map(|it| self.extension(&it));
        Message {
            fields: fields.chain(extensions).collect(),
            well_known: WellKnown::named(message.full_name()),
            nested: self.of_all(message.child_messages()),
        }
    }

    fn field(&self, field: &FieldDescriptor) -> Field {
        let oneof = field.containing_oneof();
        let members = oneof.iter().flat_map(|oneof| oneof.fields());
        let numbers = members.map(|member| member.number());
        let shape = if field.is_map() {
            Shape::Map
        } else if field.is_list() {
            Shape::List
        } else if field.is_required() {
            Shape::Required
        } else if field.supports_presence() {
            let has_default = field.field_descriptor_proto().default_value.is_some();
            Shape::Optional((has_default && oneof.is_none()).then(|| field.default_value()))
        } else {
            Shape::Implicit
        };
        Field {
            number: field.number(),
            key: field.name().to_owned(),
            full_name: field.full_name().to_owned(),
            kind: field.kind(),
            message: field.kind().as_message().and_then(|it| self.of(it)),
            shape,
            rivals: numbers.filter(|it| *it != field.number()).collect(),
        }
    }

    fn extension(&self, field: &ExtensionDescriptor) -> Field {
        Field {
            number: field.number(),
            key: format!("[{}]", field.full_name()),
            full_name: field.full_name().to_owned(),
            kind: field.kind(),
            message: field.kind().as_message().and_then(|it| self.of(it)),
            shape: if field.is_list() {
                Shape::List
            } else {
                Shape::Optional(None)
            },
            rivals: Vec::new(),
        }
    }
}
