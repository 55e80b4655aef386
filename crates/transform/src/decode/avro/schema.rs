//! An Avro schema, reduced to what reading needs.

use std::collections::HashMap;
use std::panic::catch_unwind;

use apache_avro::Schema as Parsed;
use apache_avro::headers::{HeaderBuilder, RabinFingerprintHeader};
use apache_avro::schema::{InnerDecimalSchema, Name, UuidSchema};
use serde_json::Value;

use crate::decode::output::{DATE, INSTANT, LOCAL_TIME};

const MILLI: i64 = 1_000_000;
const MICRO: i64 = 1000;
pub(super) const DAY_NANOS: i64 = 86_400_000 * MILLI;

pub(in crate::decode) struct Schema {
    pub(super) root: Node,
    pub(super) named: Vec<Node>,
}

pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With the size of a `fixed`, as in the next two.
    Bytes(Option<usize>),
    Uuid(Option<usize>),
    Decimal {
        size: Option<usize>,
        exponent: i64,
    },
    BigDecimal,
    Time {
        unit_nanos: i64,
        format: &'static str,
    },
    TimeOfDay {
        unit_nanos: i64,
    },
    Duration,
    Enum(Vec<String>),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Record(Vec<(String, Node)>),
    /// A position in [`Schema::named`].
    Named(usize),
}

impl Schema {
    /// `others` define the named types to which `root` refers.
    pub fn parse(root: &str, others: &[String]) -> Result<Self, String> {
        let (root, others) = parse(root, others, &["default"])?;
        let mut reducer = Reducer::default();
        let root = reducer.node(&root);
        for other in &others {
            reducer.node(other);
        }
        let named = reducer.named.into_iter().collect::<Option<_>>();
        let named = named.ok_or("it refers to a type that it does not define")?;
        Ok(Self { root, named })
    }
}

/// What a message in the single-object encoding starts with, if it has this schema.
pub(in crate::decode) fn single_object_header(
    root: &str,
    others: &[String],
) -> Result<Vec<u8>, String> {
    // The canonical form has no logical types, but the crate's keeps a trace of them.
    let unwanted = ["default", "logicalType", "precision", "scale"];
    let (root, others) = parse(root, others, &unwanted)?;
    let whole = root.independent_canonical_form(&others);
    let whole = whole.and_then(|text| Parsed::parse_str(&text));
    let whole = whole.map_err(|error| error.to_string())?;
    Ok(RabinFingerprintHeader::from_schema(&whole).build_header())
}

/// Defaults play no part in reading, and many schemas in use have some that the crate refuses.
fn parse(
    root: &str,
    others: &[String],
    unwanted: &[&str],
) -> Result<(Parsed, Vec<Parsed>), String> {
    let stripped = |text: &str| {
        let parsed = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        let mut tree = parsed.map_err(|error| format!("it is not JSON: {error}"))?;
        strip(&mut tree, unwanted);
        Ok::<_, String>(tree.to_string())
    };
    let root = stripped(root)?;
    let others = others.iter().map(|text| stripped(text));
    let others = others.collect::<Result<Vec<_>, _>>()?;
    // A schema may come with a message, which must not be able to end the worker.
    let parsed = catch_unwind(|| Parsed::parse_str_with_list(&root, &others));
    let parsed = parsed.map_err(|_| "it is no Avro schema")?;
    parsed.map_err(|error| format!("it is no Avro schema: {error}"))
}

fn strip(tree: &mut Value, unwanted: &[&str]) {
    match tree {
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, unwanted)),
        Value::Object(members) => members.retain(|key, member| {
            strip(member, unwanted);
            !unwanted.contains(&key.as_str())
        }),
        _ => {}
    }
}

#[derive(Default)]
struct Reducer {
    positions: HashMap<String, usize>,
    named: Vec<Option<Node>>,
}

impl Reducer {
    fn position(&mut self, name: &Name) -> usize {
        let entry = self.positions.entry(name.fullname(None));
        *entry.or_insert_with(|| {
            self.named.push(None);
            self.named.len() - 1
        })
    }

    fn define(&mut self, name: &Name, node: Node) -> Node {
        let position = self.position(name);
        self.named[position] = Some(node);
        Node::Named(position)
    }

    fn node(&mut self, parsed: &Parsed) -> Node {
        let time = |unit_nanos, format| Node::Time { unit_nanos, format };
        match parsed {
            Parsed::Null => Node::Null,
            Parsed::Boolean => Node::Boolean,
            Parsed::Int => Node::Int,
            Parsed::Long => Node::Long,
            Parsed::Float => Node::Float,
            Parsed::Double => Node::Double,
            Parsed::Bytes => Node::Bytes(None),
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Node::String,
            Parsed::Uuid(UuidSchema::Bytes) => Node::Uuid(None),
            Parsed::Uuid(UuidSchema::Fixed(it)) => self.define(&it.name, Node::Uuid(Some(it.size))),
            Parsed::Fixed(it) => self.define(&it.name, Node::Bytes(Some(it.size))),
            Parsed::Duration(it) => self.define(&it.name, Node::Duration),
            Parsed::Enum(it) => self.define(&it.name, Node::Enum(it.symbols.clone())),
            Parsed::Decimal(decimal) => {
                let exponent = -i64::try_from(decimal.scale).unwrap_or(i64::MAX);
                let node = |size| Node::Decimal { size, exponent };
                match &decimal.inner {
                    InnerDecimalSchema::Bytes => node(None),
                    InnerDecimalSchema::Fixed(it) => self.define(&it.name, node(Some(it.size))),
                }
            }
            Parsed::BigDecimal => Node::BigDecimal,
            Parsed::Date => time(DAY_NANOS, DATE),
            Parsed::TimeMillis => Node::TimeOfDay { unit_nanos: MILLI },
            Parsed::TimeMicros => Node::TimeOfDay { unit_nanos: MICRO },
            Parsed::TimestampMillis => time(MILLI, INSTANT),
            Parsed::TimestampMicros => time(MICRO, INSTANT),
            Parsed::TimestampNanos => time(1, INSTANT),
            Parsed::LocalTimestampMillis => time(MILLI, LOCAL_TIME),
            Parsed::LocalTimestampMicros => time(MICRO, LOCAL_TIME),
            Parsed::LocalTimestampNanos => time(1, LOCAL_TIME),
            Parsed::Array(array) => Node::Array(self.node(&array.items).into()),
            Parsed::Map(map) => Node::Map(self.node(&map.types).into()),
            Parsed::Union(union) => {
                Node::Union(union.variants().iter().map(|it| self.node(it)).collect())
            }
            Parsed::Record(record) => {
                let fields = record.fields.iter();
                let fields = fields.map(|field| (field.name.clone(), self.node(&field.schema)));
                let node = Node::Record(fields.collect());
                self.define(&record.name, node)
            }
            Parsed::Ref { name } => Node::Named(self.position(name)),
        }
    }
}
