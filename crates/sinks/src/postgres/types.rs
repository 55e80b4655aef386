//! What each type of PostgreSQL stores, and how it takes its values.

use nats_sink_storage::sql::{Capacity, Padding};
use tokio_postgres::types::Type;

/// The type beneath a column's domains and its array, as the catalog spells it.
pub(super) struct BaseType<'a> {
    /// With its sizes, such as `time(3) without time zone`.
    pub sized: &'a str,
    /// Without them. A cast to the sized type would cut a value that an insert refuses.
    pub bare: &'a str,
    /// Its name in `pg_type`.
    pub name: &'a str,
    /// Its `typtype`.
    pub class: &'a str,
}

/// How a column takes its values.
pub(super) struct Slot {
    pub name: String,
    /// With its domain, if it has one.
    pub declared: String,
    /// The array in which its values travel, unless they travel as text.
    pub array: Option<Type>,
    /// What such text is cast to.
    pub made_as: String,
    /// A condition that is true of the text `v` if the column would round or cut it.
    pub loses: Option<String>,
    /// The same if it would spell it otherwise, where we cannot foresee its spelling.
    pub respells: Option<String>,
    /// It is `GENERATED ALWAYS AS IDENTITY`, so an insert must insist and no update can set it.
    pub is_frozen: bool,
}

impl BaseType<'_> {
    pub fn capacity(&self) -> Capacity {
        let sizes = Capacity::sizes(self.sized);
        let size = sizes.first().copied();
        let text = |padding| Capacity::Text {
            max_chars: size.and_then(|it| it.try_into().ok()),
            padding,
        };
        let decimals = size.and_then(|it| it.try_into().ok()).unwrap_or(6);
        let time = |has_zone| Capacity::Time { decimals, has_zone };
        match self.name {
            _ if self.class == "e" => Capacity::TEXT,
            _ if self.class != "b" => Capacity::Other,
            "text" | "varchar" | "citext" => text(Padding::None),
            "bpchar" => text(Padding::Dropped),
            "int2" => Capacity::integer(16, true),
            "int4" => Capacity::integer(32, true),
            "int8" => Capacity::integer(64, true),
            "numeric" => match sizes[..] {
                [precision, scale] => Capacity::decimal(precision, scale),
                _ => Capacity::decimal(131_072 + 16_383, 16_383),
            },
            "money" => Capacity::decimal(19, 2),
            "float4" => Capacity::SINGLE,
            "float8" => Capacity::DOUBLE,
            "bool" => Capacity::Boolean,
            "timestamp" | "timestamptz" => Capacity::Timestamp { decimals },
            "date" => Capacity::Date,
            "time" => time(false),
            "timetz" => time(true),
            "interval" => Capacity::Interval,
            "uuid" => Capacity::Uuid,
            "bytea" => Capacity::Bytes {
                length: None,
                reads_hex: true,
            },
            "json" | "jsonb" => Capacity::Json,
            "inet" | "cidr" => Capacity::Address {
                is_always_v6: false,
            },
            "macaddr" => Capacity::MacAddress,
            _ => Capacity::Other,
        }
    }

    fn array(&self) -> Option<Type> {
        Some(match self.name {
            _ if self.class != "b" => return None,
            "text" | "varchar" => Type::TEXT_ARRAY,
            "bpchar" => Type::BPCHAR_ARRAY,
            "int2" => Type::INT2_ARRAY,
            "int4" => Type::INT4_ARRAY,
            "int8" => Type::INT8_ARRAY,
            "numeric" => Type::NUMERIC_ARRAY,
            "float4" => Type::FLOAT4_ARRAY,
            "float8" => Type::FLOAT8_ARRAY,
            "bool" => Type::BOOL_ARRAY,
            "timestamp" => Type::TIMESTAMP_ARRAY,
            "timestamptz" => Type::TIMESTAMPTZ_ARRAY,
            "date" => Type::DATE_ARRAY,
            "uuid" => Type::UUID_ARRAY,
            "bytea" => Type::BYTEA_ARRAY,
            "json" => Type::JSON_ARRAY,
            "jsonb" => Type::JSONB_ARRAY,
            _ => return None,
        })
    }

    /// `concat` spells a value as its type does, which a cast to text need not.
    fn respells(&self) -> String {
        format!("concat(v::{}) <> v", self.bare)
    }

    fn loses(&self, capacity: &Capacity) -> Option<String> {
        let (sized, bare) = (self.sized, self.bare);
        match self.name {
            // Its decimals are those of the server's currency.
            "money" => Some("v::numeric::money::numeric <> v::numeric".into()),
            "tstzrange" | "tstzmultirange" => Some("v ~ '[.][0-9]{6}0*[1-9]'".into()),
            // These drop a time of day, a zone or the end of a text.
            "daterange" | "datemultirange" | "tsrange" | "tsmultirange" | "name" | "char" => {
                Some(self.respells())
            }
            _ if self.class == "c" => Some(self.respells()),
            _ if sized != bare && matches!(capacity, Capacity::Interval | Capacity::Other) => {
                Some(format!("concat(v::{bare}::{sized}) <> concat(v::{bare})"))
            }
            // An insert would not show that such a type's error, whatever its code, is a value's.
            _ if *capacity == Capacity::Other => Some(format!("v::{bare} IS NULL AND v <> ''")),
            _ => None,
        }
    }

    pub fn slot(&self, name: &str, declared: &str, is_list: bool, is_frozen: bool) -> Slot {
        let (capacity, list) = (self.capacity(), if is_list { "[]" } else { "" });
        // Text would become money by the rules of the server's locale.
        let through = (self.name == "money").then(|| format!("numeric{list}::"));
        let made_as = if self.bare.ends_with("[]") {
            // An array of a domain over an array has no other name.
            declared.to_owned()
        } else {
            format!("{}{}{list}", through.unwrap_or_default(), self.bare)
        };
        Slot {
            name: name.into(),
            declared: declared.into(),
            array: self.array().filter(|_| !is_list),
            made_as,
            loses: self.loses(&capacity),
            respells: (capacity == Capacity::Other).then(|| self.respells()),
            is_frozen,
        }
    }
}
