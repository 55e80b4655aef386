//! Splits a message into its fields, which may come in any order and any number of times.

use super::schema::Field;
use crate::decode::fault::Decoded;
use crate::decode::input::Input;
use crate::decode::output::{MAX_DEPTH, too_deep};

/// Bounds the memory and the time for one body. A packed list counts as one field.
const MOST_FIELDS: u32 = 1 << 20;
const LARGEST_NUMBER: u64 = (1 << 29) - 1;
pub(super) const NOT_PROTOBUF: &str = "it is not Protobuf, or not of this message type";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    /// Also the content of a group.
    Bytes(&'a [u8]),
}

impl Wire<'_> {
    /// Reads another value of the same type.
    pub fn read_like<'a>(self, input: &mut Input<'a>) -> Decoded<Wire<'a>> {
        Ok(match self {
            Self::Varint(_) => Wire::Varint(input.varint()?),
            Self::Fixed64(_) => Wire::Fixed64(u64::from_le_bytes(input.array()?)),
            Self::Fixed32(_) => Wire::Fixed32(u32::from_le_bytes(input.array()?)),
            Self::Bytes(_) => Wire::Bytes(input.varint().and_then(|length| input.take(length))?),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    number: u32,
    /// It grows with the place on the wire.
    order: u32,
    pub wire: Wire<'a>,
}

impl<'a> Entry<'a> {
    pub fn whole(message: &'a [u8]) -> Self {
        Self {
            number: 0,
            order: 0,
            wire: Wire::Bytes(message),
        }
    }

    pub fn bytes(&self) -> Decoded<&'a [u8]> {
        match self.wire {
            Wire::Bytes(bytes) => Ok(bytes),
            _ => Err(NOT_PROTOBUF.into()),
        }
    }
}

/// By number, and then in the order of the wire.
pub(super) struct Entries<'a>(Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    pub fn numbered(&self, number: u32) -> &[Entry<'a>] {
        let rest = &self.0[self.0.partition_point(|it| it.number < number)..];
        &rest[..rest.partition_point(|it| it.number == number)]
    }

    /// Setting one member of a `oneof` clears the others.
    pub fn of(&self, field: &Field) -> &[Entry<'a>] {
        let found = self.numbered(field.number);
        if found.is_empty() {
            return found;
        }
        let rivals = field.rivals.iter();
        let rivals = rivals.filter_map(|number| self.numbered(*number).last());
        let cleared_at = rivals.map(|it| it.order).max().unwrap_or(0);
        &found[found.partition_point(|it| it.order < cleared_at)..]
    }
}

#[derive(Default)]
pub(super) struct Splitter {
    fields_read: u32,
}

impl Splitter {
    /// A message that comes in several parts is the same as those parts joined.
    pub fn split<'a>(&mut self, parts: &[Entry<'a>]) -> Decoded<Entries<'a>> {
        let mut entries = Vec::new();
        for part in parts {
            let mut input = Input(part.bytes()?);
            while !input.is_empty() {
                let (number, wire) = self.field(&mut input, 0)?;
                entries.push(Entry {
                    number,
                    order: self.fields_read,
                    wire: wire.ok_or(NOT_PROTOBUF)?,
                });
            }
        }
        entries.sort_unstable_by_key(|it| (it.number, it.order));
        Ok(Entries(entries))
    }

    /// A field's number and value. The end of a group has no value.
    fn field<'a>(
        &mut self,
        input: &mut Input<'a>,
        depth: usize,
    ) -> Decoded<(u32, Option<Wire<'a>>)> {
        self.fields_read += 1;
        if self.fields_read > MOST_FIELDS {
            return Err(format!("it has more than {MOST_FIELDS} fields").into());
        }
        let tag = input.varint()?;
        let number @ 1..=LARGEST_NUMBER = tag >> 3 else {
            return Err(NOT_PROTOBUF.into());
        };
        let number = number as u32;
        let like = match tag & 7 {
            0 => Wire::Varint(0),
            1 => Wire::Fixed64(0),
            2 => Wire::Bytes(&[]),
            3 => return Ok((number, Some(self.group(number, input, depth + 1)?))),
            4 => return Ok((number, None)),
            5 => Wire::Fixed32(0),
            _ => return Err(NOT_PROTOBUF.into()),
        };
        Ok((number, Some(like.read_like(input)?)))
    }

    fn group<'a>(&mut self, number: u32, input: &mut Input<'a>, depth: usize) -> Decoded<Wire<'a>> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let start = input.0;
        loop {
            let content = &start[..start.len() - input.0.len()];
            match self.field(input, depth)? {
                (_, Some(_)) => {}
                (ended, None) if ended == number => return Ok(Wire::Bytes(content)),
                (_, None) => return Err(NOT_PROTOBUF.into()),
            }
        }
    }
}
