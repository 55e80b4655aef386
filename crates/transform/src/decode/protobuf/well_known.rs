//! The types of `google.protobuf` that have a JSON form of their own.

use super::message::Writer;
use super::schema::Message;
use super::wire::{Entries, Entry, NOT_PROTOBUF, Wire};
use crate::decode::fault::Decoded;
use crate::decode::input::utf8;
use crate::decode::output::NANOS_PER_SECOND;

#[derive(Clone, Copy)]
pub(super) enum WellKnown {
    /// It is written as its only field.
    Wrapper,
    /// It is written as the member of its `oneof` that is set.
    Value,
    Timestamp,
    Duration,
    FieldMask,
    Any,
}

impl WellKnown {
    pub fn named(full_name: &str) -> Option<Self> {
        Some(match full_name.strip_prefix("google.protobuf.")? {
            "BoolValue" | "BytesValue" | "DoubleValue" | "FloatValue" | "Int32Value"
            | "Int64Value" | "StringValue" | "UInt32Value" | "UInt64Value" | "Struct"
            | "ListValue" => Self::Wrapper,
            "Value" => Self::Value,
            "Timestamp" => Self::Timestamp,
            "Duration" => Self::Duration,
            "FieldMask" => Self::FieldMask,
            "Any" => Self::Any,
            _ => return None,
        })
    }
}

impl Writer<'_> {
    pub fn well_known(
        &mut self,
        kind: WellKnown,
        message: &Message,
        entries: &Entries<'_>,
    ) -> Decoded {
        match kind {
            WellKnown::Wrapper => {
                let field = message.fields.first().ok_or(NOT_PROTOBUF)?;
                self.field(field, entries.of(field))
            }
            WellKnown::Value => match message.fields.iter().find(|it| !entries.of(it).is_empty()) {
                Some(field) => self.field(field, entries.of(field)),
                None => self.out.null(),
            },
            WellKnown::Timestamp => self.out.instant(nanos(entries)?),
            WellKnown::Duration => self.out.string(&duration(nanos(entries)?)),
            WellKnown::FieldMask => {
                let paths = entries.numbered(1).iter().map(Entry::bytes);
                let paths = paths.collect::<Decoded<Vec<_>>>()?;
                self.out.utf8(&paths.join(&b','))
            }
            WellKnown::Any => self.any(entries),
        }
    }

    /// A type that the schema lacks keeps its bytes.
    fn any(&mut self, entries: &Entries<'_>) -> Decoded {
        let last = |number| {
            let found = entries.numbered(number).last();
            found.map_or(Ok(&[][..]), Entry::bytes)
        };
        let (url, bytes) = (utf8(last(1)?)?, last(2)?);
        if url.is_empty() && bytes.is_empty() {
            return self.out.raw("{}");
        }
        let (schema, content) = (self.schema, [Entry::whole(bytes)]);
        self.out.open('{')?;
        self.out.key("@type")?;
        self.out.string(url)?;
        match url.rsplit('/').next().and_then(|it| schema.position(it)) {
            Some(position) if schema.messages[position].well_known.is_none() => {
                let entries = self.splitter.split(&content)?;
                self.members(&schema.messages[position], &entries)?;
            }
            Some(position) => {
                self.out.key("value")?;
                self.message(position, &content)?;
            }
            None => {
                self.out.key("value")?;
                self.out.bytes(bytes)?;
            }
        }
        self.out.close('}')
    }
}

fn nanos(entries: &Entries<'_>) -> Decoded<i128> {
    let last = |number| match entries.numbered(number).last().map(|it| it.wire) {
        None => Ok(0),
        Some(Wire::Varint(bits)) => Ok(bits.cast_signed()),
        Some(_) => Err(NOT_PROTOBUF),
    };
    Ok(i128::from(last(1)?) * NANOS_PER_SECOND + i128::from(last(2)? as i32))
}

/// Seconds with none, three, six or nine decimals.
fn duration(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let (seconds, rest) = (
        nanos.abs() / NANOS_PER_SECOND,
        nanos.abs() % NANOS_PER_SECOND,
    );
    let fraction = format!(".{rest:09}");
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    format!("{sign}{seconds}{fraction}s")
}
