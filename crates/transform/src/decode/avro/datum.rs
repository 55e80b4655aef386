//! One value in Avro's binary encoding.

use num_bigint::BigInt;

use super::schema::{DAY_NANOS, Node, Schema};
use crate::decode::fault::Decoded;
use crate::decode::input::{Input, utf8};
use crate::decode::output::{Output, TIME_OF_DAY, number_bytes, time_at};

const MISFIT: &str = "it does not fit the schema";

impl Schema {
    pub fn datum(&self, input: &mut Input<'_>, out: &mut Output) -> Decoded {
        self.value(&self.root, input, out)
    }

    fn value(&self, node: &Node, input: &mut Input<'_>, out: &mut Output) -> Decoded {
        match node {
            Node::Named(position) => self.value(&self.named[*position], input, out),
            Node::Union(branches) => self.value(chosen(branches, input)?, input, out),
            Node::Record(fields) => {
                out.open('{')?;
                for (name, node) in fields {
                    out.key(name)?;
                    self.value(node, input, out)?;
                }
                out.close('}')
            }
            Node::Array(item) => {
                out.open('[')?;
                each_item(input, out, |input, out| {
                    out.item()?;
                    self.value(item, input, out)
                })?;
                out.close(']')
            }
            Node::Map(member) => {
                out.open('{')?;
                each_item(input, out, |input, out| {
                    out.key(utf8(bytes(None, input)?)?)?;
                    self.value(member, input, out)
                })?;
                out.close('}')
            }
            Node::Null => out.null(),
            Node::Boolean => out.boolean(*choice(&[false, true], input.byte()?.into())?),
            Node::Int => out.integer(i32::try_from(input.zigzag()?).map_err(|_| MISFIT)?),
            Node::Long => out.integer(input.zigzag()?),
            Node::Float => out.float(f32::from_le_bytes(input.array()?)),
            Node::Double => out.float(f64::from_le_bytes(input.array()?)),
            Node::String => out.utf8(bytes(None, input)?),
            Node::Enum(symbols) => out.string(chosen::<String>(symbols, input)?),
            Node::Bytes(size) => out.bytes(bytes(*size, input)?),
            Node::Uuid(size) => out.uuid(bytes(*size, input)?),
            Node::Decimal { size, exponent } => decimal(bytes(*size, input)?, *exponent, out),
            Node::BigDecimal => {
                let mut parts = Input(bytes(None, input)?);
                let (unscaled, scale) = (bytes(None, &mut parts)?, parts.zigzag()?);
                parts.finish()?;
                decimal(unscaled, scale.saturating_neg(), out)
            }
            Node::Time { unit_nanos, format } => time(input.zigzag()?, *unit_nanos, format, out),
            Node::TimeOfDay { unit_nanos } => match input.zigzag()? {
                count if (0..DAY_NANOS / unit_nanos).contains(&count) => {
                    time(count, *unit_nanos, TIME_OF_DAY, out)
                }
                count => out.integer(count),
            },
            Node::Duration => duration(input, out),
        }
    }
}

fn choice<T>(choices: &[T], index: i64) -> Decoded<&T> {
    let found = usize::try_from(index).ok().and_then(|at| choices.get(at));
    Ok(found.ok_or(MISFIT)?)
}

fn chosen<'a, T>(choices: &'a [T], input: &mut Input<'_>) -> Decoded<&'a T> {
    choice(choices, input.zigzag()?)
}

/// Without a size, the bytes are preceded by their length.
pub(super) fn bytes<'a>(size: Option<usize>, input: &mut Input<'a>) -> Decoded<&'a [u8]> {
    match size {
        Some(size) => input.take(size),
        None => input.zigzag().and_then(|length| input.take(length)),
    }
}

/// The count of items in the next block of an array or a map. Zero ends it.
pub(super) fn block_count(input: &mut Input<'_>) -> Decoded<usize> {
    let count = input.zigzag()?;
    if count < 0 {
        // The block's size in bytes follows, for readers that skip it.
        input.zigzag()?;
    }
    Ok(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX))
}

fn each_item(
    input: &mut Input<'_>,
    out: &mut Output,
    mut item: impl FnMut(&mut Input<'_>, &mut Output) -> Decoded,
) -> Decoded {
    while let count @ 1.. = block_count(input)? {
        // Nulls take no bytes, so a few bytes can promise any number of them.
        out.expect(count)?;
        (0..count).try_for_each(|_| item(input, out))?;
    }
    Ok(())
}

fn decimal(unscaled: &[u8], exponent: i64, out: &mut Output) -> Decoded {
    let unscaled = BigInt::from_signed_bytes_be(number_bytes(unscaled)?);
    out.decimal(&unscaled, exponent)
}

/// A count outside the calendar stays a number. Some producers mean "never" by the largest.
fn time(count: i64, unit_nanos: i64, format: &str, out: &mut Output) -> Decoded {
    match time_at(i128::from(count) * i128::from(unit_nanos)) {
        Some(time) => out.time(time, format),
        None => out.integer(count),
    }
}

fn duration(input: &mut Input<'_>, out: &mut Output) -> Decoded {
    out.open('{')?;
    for unit in ["months", "days", "milliseconds"] {
        out.key(unit)?;
        out.integer(u32::from_le_bytes(input.array()?))?;
    }
    out.close('}')
}
