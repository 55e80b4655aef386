//! Which values a column stores exactly. A driver reads that from the column's type, and the
//! judging of values is the same for all databases.

mod fit;
mod lists;
mod spellings;

pub use lists::{array_literal, hex_literal, item as list_item, items as list_items};
pub use spellings::members;

use crate::table::fields::FieldType;

/// What is wrong with a value, in words that never quote it.
pub type Misfit = &'static str;

/// What a column of text does about spaces at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    None,
    /// It gives no trailing spaces back.
    Dropped,
    /// It gives a shorter value back with spaces added.
    Added,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Capacity {
    /// Each value keeps its own type, as in SQLite.
    Any,
    Text {
        max_chars: Option<usize>,
        padding: Padding,
    },
    /// Exactly one of these texts.
    Members(Vec<String>),
    /// Any of these texts, with commas between them.
    Set(Vec<String>),
    Integer {
        min: i128,
        max: i128,
    },
    /// The most digits before the point, after it, and in all.
    Decimal {
        whole: i64,
        scale: i64,
        digits: usize,
    },
    Float {
        is_single: bool,
        max_decimals: Option<i64>,
    },
    Boolean,
    Timestamp {
        decimals: u8,
    },
    Date,
    Time {
        decimals: u8,
        has_zone: bool,
    },
    Interval,
    Uuid,
    Bytes {
        /// It pads a shorter value to this length.
        length: Option<usize>,
        /// Text that starts with `\x` spells bytes in hexadecimal.
        reads_hex: bool,
    },
    Json,
    /// An IP address, which may have the length of a prefix.
    Address {
        is_always_v6: bool,
    },
    MacAddress,
    /// A type that the database makes from text by rules of its own, which the driver must check.
    Other,
}

impl Capacity {
    pub const TEXT: Self = Self::Text {
        max_chars: None,
        padding: Padding::None,
    };
    pub const DOUBLE: Self = Self::Float {
        is_single: false,
        max_decimals: None,
    };
    pub const SINGLE: Self = Self::Float {
        is_single: true,
        max_decimals: None,
    };

    /// `bits` is at most 64.
    pub fn integer(bits: u32, is_signed: bool) -> Self {
        let max = (1 << (bits - u32::from(is_signed))) - 1;
        let min = if is_signed { -max - 1 } else { 0 };
        Self::Integer { min, max }
    }

    pub fn decimal(precision: i64, scale: i64) -> Self {
        Self::Decimal {
            whole: precision - scale,
            scale,
            digits: precision.try_into().unwrap_or_default(),
        }
    }

    /// The numbers in the brackets of a type such as `numeric(12,2)` or `VARCHAR2(9 CHAR)`.
    pub fn sizes(declared: &str) -> Vec<i64> {
        let inside = declared.split(['(', ')']).nth(1).unwrap_or_default();
        let number = |part: &str| part.split_whitespace().next()?.parse().ok();
        inside.split(',').map_while(number).collect()
    }

    /// The type of field that fills it best. `None` where no field has all its values but text.
    pub fn field_type(&self) -> Option<FieldType> {
        let decimal = |whole: i64, scale: i64| {
            let scale = u8::try_from(scale.max(0)).ok()?;
            let precision = u8::try_from(whole.max(0)).ok()?.checked_add(scale)?;
            (precision <= FieldType::MAX_PRECISION)
                .then_some(FieldType::Decimal { precision, scale })
        };
        match self {
            Self::Text { .. } | Self::Members(_) | Self::Set(_) => Some(FieldType::Text),
            Self::Integer { min: 0, max: 1 } | Self::Boolean => Some(FieldType::Boolean),
            Self::Integer { max, .. } if i64::try_from(*max).is_ok() => Some(FieldType::Integer),
            Self::Integer { max, .. } => decimal(i64::from(max.ilog10()) + 1, 0),
            Self::Decimal { whole, scale, .. } => decimal(*whole, *scale),
            Self::Float { .. } => Some(FieldType::Float),
            Self::Timestamp { .. } => Some(FieldType::Timestamp),
            Self::Date => Some(FieldType::Date),
            Self::Uuid => Some(FieldType::Uuid),
            Self::Bytes { .. } => Some(FieldType::Bytes),
            Self::Json => Some(FieldType::Json),
            _ => None,
        }
    }

    /// Whether it stores no two values of this type alike, and gives each back as it was sent.
    pub(super) fn is_native(&self, kind: FieldType) -> bool {
        let is_own = matches!(self, Self::Text { .. } | Self::Integer { .. } | Self::Uuid);
        *self == Self::Any || (is_own && self.field_type() == Some(kind))
    }

    /// Whether some values of this type fit.
    pub(super) fn takes_some(&self, kind: FieldType) -> bool {
        use FieldType::{
            Boolean, Bytes, Date, Decimal, Float, Integer, Json, Text, Timestamp, Uuid,
        };
        match self {
            _ if kind == Text => true,
            Self::Any | Self::Text { .. } | Self::Members(_) | Self::Json | Self::Other => true,
            Self::Integer { .. } | Self::Decimal { .. } | Self::Float { .. } => {
                matches!(kind, Integer | Decimal { .. } | Float | Boolean)
            }
            Self::Boolean => matches!(kind, Boolean | Integer),
            Self::Timestamp { .. } | Self::Date => matches!(kind, Timestamp | Date),
            Self::Uuid => kind == Uuid,
            Self::Bytes { .. } => matches!(kind, Bytes | Uuid | Json),
            _ => false,
        }
    }

    /// Whether it suits a column that the sink fills for every message, whose values nobody chose
    /// with this column in mind.
    pub(super) fn takes_usual(&self, kind: FieldType) -> bool {
        use FieldType::{Integer, Json, Text, Timestamp};
        match (self, kind) {
            (Self::Text { padding, .. }, _) => *padding != Padding::Added,
            (Self::Bytes { length, .. }, Text | Json) => length.is_none(),
            (Self::Any, _)
            | (Self::Members(_) | Self::Uuid | Self::Other, Text)
            | (Self::Json, Json)
            | (Self::Integer { .. }, Integer) => true,
            (Self::Decimal { scale, .. }, Integer) => *scale >= 0,
            (Self::Timestamp { decimals }, Timestamp) => *decimals >= 6,
            (_, Text | Json | Integer | Timestamp) => false,
            _ => self.takes_some(kind),
        }
    }
}

#[cfg(test)]
mod tests;
