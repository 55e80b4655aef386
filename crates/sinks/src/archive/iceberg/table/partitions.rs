//! The archive's folders as the table's partitions.

use iceberg::spec::{
    Literal, PartitionField, PartitionSpecRef, PrimitiveType, Schema, Struct, TableMetadata,
    Transform, UnboundPartitionField, UnboundPartitionSpec,
};
use iceberg::{TableRequirement, TableUpdate};
use nats_sink_model::sink::WriteError;
use serde_json::Value;

use super::backlog::ArchivedFile;
use super::catalog::Change;
use super::columns::Columns;
use super::footer::Footer;
use super::position::file_name;
use super::{misconfigured, unavailable};
use crate::archive::index::{Listing, LogEntry};
use crate::archive::partition::{self, Transform as Ours};

/// Iceberg numbers partition fields from the next.
const ID_BEFORE_FIRST: i32 = 999;
/// The finest first.
const PERIODS: [Transform; 4] = [
    Transform::Hour,
    Transform::Day,
    Transform::Month,
    Transform::Year,
];

/// What all rows of a file have in common.
pub(super) struct Term {
    column: String,
    transform: Transform,
    value: Option<Literal>,
}

pub(super) fn terms(
    entry: &LogEntry,
    file: &Listing,
    footer: &Footer,
) -> Result<Vec<Term>, WriteError> {
    let unsound = || {
        let (number, name) = (entry.number, file_name(&file.path));
        misconfigured(format_args!(
            "entry {number} of the archive's log has no partition for {name}"
        ))
    };
    let mut terms = Vec::from_iter(of_stream_time(file, footer));
    for (place, spelt) in entry.layout.partition_by.iter().enumerate() {
        let term = of_data(spelt, file.partition.get(place), footer);
        terms.push(term.ok_or_else(unsound)?);
    }
    // The crate cannot write a UUID as a partition's value. A file's bounds tell readers as much.
    terms.retain(|term| {
        let kind = footer.column(&term.column).map(|column| &column.kind);
        term.transform != Transform::Identity || kind != Some(&PrimitiveType::Uuid)
    });
    // Iceberg takes only one period of a column.
    let rank = |term: &Term| PERIODS.iter().position(|it| *it == term.transform);
    let periods = terms
        .iter()
        .filter_map(|it| Some((it.column.clone(), rank(it)?)));
    let periods: Vec<_> = periods.collect();
    terms.retain(|term| {
        let is_finer =
            |other: &(String, usize)| other.0 == term.column && Some(other.1) < rank(term);
        !periods.iter().any(is_finer)
    });
    Ok(terms)
}

/// For the folders of the setting `partition`, which may differ from file to file.
fn of_stream_time(file: &Listing, footer: &Footer) -> Option<Term> {
    if !file.partition.is_empty() || !file.path.starts_with("date=") {
        return None;
    }
    let column = footer.column("timestamp")?;
    let period = if file.path.contains("/hour=") {
        Ours::Hour
    } else {
        Ours::Day
    };
    let count = period
        .of_stream_time(file.messages().next()?.time_ns)
        .as_i64()?;
    // Without the event column, a field of the user's may have its name.
    let (earliest, latest) = column.bounds.as_ref()?;
    let apply = iceberg::transform::create_transform_function(&transform(period)).ok()?;
    let value = Literal::int(i32::try_from(count).ok()?);
    let is_within = |time| {
        let period = apply.transform_literal(time).ok().flatten();
        period.map(Literal::from).as_ref() == Some(&value)
    };
    (column.nulls == Some(0) && is_within(earliest) && is_within(latest)).then(|| Term {
        column: column.name.clone(),
        transform: transform(period),
        value: Some(value.clone()),
    })
}

fn of_data(spelt: &str, value: Option<&Value>, footer: &Footer) -> Option<Term> {
    let term: partition::Term = spelt.parse().ok()?;
    let is_named = |name: &str| name.to_lowercase() == term.column.to_lowercase();
    let column = footer.columns.iter().find(|it| is_named(&it.name))?;
    let value = match (value?, term.transform, &column.kind) {
        (Value::Null, ..) => None,
        (Value::Bool(truth), ..) => Some(Literal::bool(*truth)),
        (Value::String(text), ..) => Some(Literal::string(text)),
        (number, Ours::Identity, PrimitiveType::Long) => Some(Literal::long(number.as_i64()?)),
        (number, ..) => Some(Literal::int(i32::try_from(number.as_i64()?).ok()?)),
    };
    Some(Term {
        column: column.name.clone(),
        transform: transform(term.transform),
        value,
    })
}

fn transform(ours: Ours) -> Transform {
    match ours {
        Ours::Identity => Transform::Identity,
        Ours::Year => Transform::Year,
        Ours::Month => Transform::Month,
        Ours::Day => Transform::Day,
        Ours::Hour => Transform::Hour,
        Ours::Bucket(count) => Transform::Bucket(count),
    }
}

/// Each term with the id of its column, unless the table has dropped that.
fn bound<'a>(columns: &Columns, file: &'a ArchivedFile) -> Vec<(i32, &'a Term)> {
    let bind = |term: &'a Term| Some((columns.field(&term.column)?.id, term));
    file.partition.iter().filter_map(bind).collect()
}

fn is_field_of(field: &PartitionField, (source_id, term): (i32, &Term)) -> bool {
    (field.source_id, field.transform) == (source_id, term.transform)
}

fn spec_of<'a>(table: &'a TableMetadata, terms: &[(i32, &Term)]) -> Option<&'a PartitionSpecRef> {
    let fitting = table.partition_specs_iter().filter(|spec| {
        let mut pairs = spec.fields().iter().zip(terms);
        spec.fields().len() == terms.len() && pairs.all(|(field, term)| is_field_of(field, *term))
    });
    fitting.max_by_key(|spec| spec.spec_id())
}

/// The id of the file's spec, and its values under that.
pub(super) fn place(
    table: &TableMetadata,
    columns: &Columns,
    file: &ArchivedFile,
) -> Result<(i32, Struct), WriteError> {
    let terms = bound(columns, file);
    let spec = spec_of(table, &terms).ok_or_else(|| unavailable("a partition spec is missing"))?;
    let values = terms.iter().map(|(_, term)| term.value.clone());
    Ok((spec.spec_id(), values.collect()))
}

pub(super) fn for_new_table(
    schema: &Schema,
    columns: &Columns,
    file: &ArchivedFile,
) -> Result<UnboundPartitionSpec, WriteError> {
    let spec = new_spec(schema, &[], ID_BEFORE_FIRST, &bound(columns, file))?;
    Ok(spec.with_spec_id(0))
}

/// Adds the first spec that these files need and the table lacks.
pub(super) fn change_for(
    table: &TableMetadata,
    files: &[ArchivedFile],
) -> Result<Option<Change>, WriteError> {
    let columns = Columns::of(table)?;
    let mut needed = files.iter().map(|file| bound(&columns, file));
    let Some(terms) = needed.find(|terms| spec_of(table, terms).is_none()) else {
        return Ok(None);
    };
    let specs = || table.partition_specs_iter();
    let known: Vec<_> = specs().flat_map(|spec| spec.fields()).collect();
    let last_id = table.last_partition_id();
    let spec = new_spec(
        table.current_schema(),
        &known,
        last_id.max(ID_BEFORE_FIRST),
        &terms,
    )?;
    let highest = specs().map(|spec| spec.spec_id()).max();
    let spec = spec.with_spec_id(highest.unwrap_or(0) + 1);
    let mut updates = vec![TableUpdate::AddSpec { spec }];
    // An archive's older files must not decide how other engines write.
    let newest = files.last().map(|file| bound(&columns, file));
    if newest.is_some_and(|terms| spec_of(table, &terms).is_none()) {
        updates.push(TableUpdate::SetDefaultSpec { spec_id: -1 });
    }
    let requirements = vec![
        TableRequirement::CurrentSchemaIdMatch {
            current_schema_id: table.current_schema_id(),
        },
        TableRequirement::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: last_id,
        },
        TableRequirement::DefaultSpecIdMatch {
            default_spec_id: table.default_partition_spec_id(),
        },
    ];
    Ok(Some(Change {
        requirements,
        updates,
    }))
}

/// A field that an earlier spec has keeps its id and name.
fn new_spec(
    schema: &Schema,
    known: &[&PartitionField],
    mut last_id: i32,
    terms: &[(i32, &Term)],
) -> Result<UnboundPartitionSpec, WriteError> {
    let mut fields = Vec::<UnboundPartitionField>::new();
    for &(source_id, term) in terms {
        if let Some(field) = known.iter().find(|it| is_field_of(it, (source_id, term))) {
            fields.push((*field).clone().into_unbound());
            continue;
        }
        let own_column = (term.transform == Transform::Identity).then_some(source_id);
        let mut name = usual_name(term);
        while known.iter().any(|field| field.name == name)
            || fields.iter().any(|field| field.name == name)
            || schema
                .field_id_by_name(&name)
                .is_some_and(|id| Some(id) != own_column)
        {
            name.push('_');
        }
        last_id += 1;
        fields.push(UnboundPartitionField {
            source_id,
            field_id: Some(last_id),
            name,
            transform: term.transform,
        });
    }
    let spec = UnboundPartitionSpec::builder().add_partition_fields(fields);
    Ok(spec.map_err(misconfigured)?.build())
}

/// It becomes a name in Avro, which takes few characters.
fn usual_name(term: &Term) -> String {
    let mut name = term
        .column
        .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if name.starts_with(|it: char| it.is_ascii_digit()) {
        name.insert(0, '_');
    }
    match term.transform {
        Transform::Identity => name,
        Transform::Bucket(_) => format!("{name}_bucket"),
        period => format!("{name}_{period}"),
    }
}
