//! What each type of ClickHouse stores, and the type in which its values travel.

use std::fmt;

use clickhouse_types::DataTypeNode;
use nats_sink_storage::sql::{Capacity, StoredColumn};
use nats_sink_storage::table::fields::FieldType;

const WIDEST_BINARY_DECIMAL: u8 = 38;

/// It prints as the type in which its values travel, which the server casts to the column's own.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Scalar(Wire, Capacity),
    Nullable(Box<Self>),
    Array(Box<Self>),
    Map(Box<[Self; 2]>),
}

/// The layout of a single value. Enums, JSON and the longest numbers travel as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Bool,
    Integer {
        bytes: usize,
        is_signed: bool,
    },
    /// Of 128 or 256 bits. `bound` is one more than the largest.
    LongInteger {
        bound: &'static str,
        is_signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    FixedString(usize),
    Uuid,
    Date,
    Date32,
    DateTime,
    DateTime64 {
        decimals: u8,
    },
    Ipv4,
    Ipv6,
}

impl Wire {
    pub fn decimal_bytes(precision: u8) -> usize {
        match precision {
            ..=9 => 4,
            10..=18 => 8,
            _ => 16,
        }
    }
}

impl Type {
    /// `None` for a type that the sink cannot fill exactly, such as a tuple.
    pub fn parse(name: &str) -> Option<Self> {
        Self::of(&DataTypeNode::new(name).ok()?)
    }

    pub fn of(node: &DataTypeNode) -> Option<Self> {
        use DataTypeNode::{Array, LowCardinality, Map, Nullable, SimpleAggregateFunction};
        Some(match node {
            LowCardinality(inner) | SimpleAggregateFunction(_, inner) => Self::of(inner)?,
            Nullable(inner) => Self::Nullable(Self::of(inner)?.into()),
            Array(item) => Self::Array(Self::of(item)?.into()),
            Map([key, value]) => Self::Map([Self::of(key)?, Self::of(value)?].into()),
            other => {
                let (wire, capacity) = integer(other).or_else(|| scalar(other))?;
                Self::Scalar(wire, capacity)
            }
        })
    }

    fn as_scalar(&self) -> Option<(Wire, &Capacity)> {
        match self {
            Self::Scalar(wire, capacity) => Some((*wire, capacity)),
            Self::Nullable(inner) => inner.as_scalar(),
            Self::Array(_) | Self::Map(_) => None,
        }
    }

    /// ClickHouse has no null list or map, and an empty one is what its users write instead.
    pub fn is_empty_for_null(&self) -> bool {
        matches!(
            self,
            Self::Array(_) | Self::Map(_) | Self::Scalar(_, Capacity::Json)
        )
    }
}

fn integer(node: &DataTypeNode) -> Option<(Wire, Capacity)> {
    let name = node.as_str()?;
    let is_signed = !name.starts_with('U');
    let bits: u32 = name
        .trim_start_matches('U')
        .strip_prefix("Int")?
        .parse()
        .ok()?;
    let bound = match (bits, is_signed) {
        (128, true) => "170141183460469231731687303715884105728",
        (128, false) => "340282366920938463463374607431768211456",
        (256, true) => {
            "57896044618658097711785492504343953926634992332820282019728792003956564819968"
        }
        (256, false) => {
            "115792089237316195423570985008687907853269984665640564039457584007913129639936"
        }
        _ => {
            let (bytes, capacity) = (bits as usize / 8, Capacity::integer(bits, is_signed));
            return Some((Wire::Integer { bytes, is_signed }, capacity));
        }
    };
    let capacity = Capacity::decimal(bound.len() as i64, 0);
    Some((Wire::LongInteger { bound, is_signed }, capacity))
}

fn scalar(node: &DataTypeNode) -> Option<(Wire, Capacity)> {
    let address = |is_always_v6| Capacity::Address { is_always_v6 };
    Some(match node {
        DataTypeNode::Bool => (Wire::Bool, Capacity::Boolean),
        DataTypeNode::Float32 => (Wire::Float32, Capacity::SINGLE),
        DataTypeNode::Float64 => (Wire::Float64, Capacity::DOUBLE),
        &DataTypeNode::Decimal(precision, scale, _) => {
            let wire = match precision {
                ..=WIDEST_BINARY_DECIMAL => Wire::Decimal { precision, scale },
                _ => Wire::String,
            };
            (wire, Capacity::decimal(precision.into(), scale.into()))
        }
        DataTypeNode::String => (Wire::String, Capacity::TEXT),
        &DataTypeNode::FixedString(bytes) => {
            let capacity = Capacity::Bytes {
                length: Some(bytes),
                reads_hex: false,
            };
            (Wire::FixedString(bytes), capacity)
        }
        DataTypeNode::UUID => (Wire::Uuid, Capacity::Uuid),
        DataTypeNode::Date => (Wire::Date, Capacity::Date),
        DataTypeNode::Date32 => (Wire::Date32, Capacity::Date),
        DataTypeNode::DateTime(_) => (Wire::DateTime, Capacity::Timestamp { decimals: 0 }),
        DataTypeNode::DateTime64(precision, _) => {
            let decimals = precision.to_string().parse().ok()?;
            (
                Wire::DateTime64 { decimals },
                Capacity::Timestamp { decimals },
            )
        }
        DataTypeNode::IPv4 => (Wire::Ipv4, address(false)),
        DataTypeNode::IPv6 => (Wire::Ipv6, address(true)),
        DataTypeNode::Enum(_, members) => {
            // In a fixed order, so that two descriptions of a table are equal.
            let mut members = Vec::from_iter(members.values().cloned());
            members.sort_unstable();
            (Wire::String, Capacity::Members(members))
        }
        DataTypeNode::JSON | DataTypeNode::JsonWithHint(_) => (Wire::String, Capacity::Json),
        _ => return None,
    })
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(wire, _) => write!(out, "{wire}"),
            Self::Nullable(inner) => write!(out, "Nullable({inner})"),
            Self::Array(item) => write!(out, "Array({item})"),
            Self::Map(parts) => write!(out, "Map({}, {})", parts[0], parts[1]),
        }
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { bytes, is_signed } => {
                write!(out, "{}Int{}", if *is_signed { "" } else { "U" }, bytes * 8)
            }
            Self::Decimal { precision, scale } => write!(out, "Decimal({precision}, {scale})"),
            Self::FixedString(bytes) => write!(out, "FixedString({bytes})"),
            Self::DateTime64 { decimals } => write!(out, "DateTime64({decimals})"),
            Self::Uuid => out.write_str("UUID"),
            Self::Ipv4 => out.write_str("IPv4"),
            Self::Ipv6 => out.write_str("IPv6"),
            Self::Bool => out.write_str("Bool"),
            Self::Float32 => out.write_str("Float32"),
            Self::Float64 => out.write_str("Float64"),
            Self::String | Self::LongInteger { .. } => out.write_str("String"),
            Self::Date => out.write_str("Date"),
            Self::Date32 => out.write_str("Date32"),
            Self::DateTime => out.write_str("DateTime"),
        }
    }
}

/// A column of this type that has no default.
pub(super) fn column(name: String, type_name: String) -> StoredColumn {
    let Some(whole) = Type::parse(&type_name) else {
        return StoredColumn::new(name, type_name, Capacity::Other);
    };
    let (scalar, is_list) = match &whole {
        Type::Array(item) => (item.as_scalar(), item.as_scalar().is_some()),
        other => (other.as_scalar(), false),
    };
    let capacity = scalar.map_or(Capacity::Other, |(_, capacity)| capacity.clone());
    StoredColumn {
        holds: match scalar {
            None => Some(FieldType::Json),
            // Its values are codes such as `EUR` far more often than they are base64.
            Some((Wire::FixedString(_), _)) => Some(FieldType::Text),
            Some(_) => capacity.field_type(),
        },
        is_list,
        refuses_null: !matches!(whole, Type::Nullable(_)) && !whole.is_empty_for_null(),
        refuses_empty_text: scalar.is_none(),
        is_empty_for_null: whole.is_empty_for_null(),
        keeps_raw_bytes: capacity == Capacity::TEXT,
        ..StoredColumn::new(name, type_name, capacity)
    }
}
