//! Which field of the table each column of a file fills.
//!
//! The files carry no field ids, so the table's name mapping decides, as it does for every reader.
//! That lets another engine rename or drop a column, and a new table take the same files.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{
    ListType, MappedField, NameMapping, NestedField, NestedFieldRef, PrimitiveType, Schema,
    TableMetadata, Type,
};
use iceberg::{TableRequirement, TableUpdate};
use nats_sink_model::sink::WriteError;

use super::catalog::Change;
use super::footer::{Column, Footer};
use super::{misconfigured, unavailable};

const NAME_MAPPING: &str = "schema.name-mapping.default";

pub(super) struct Columns {
    fields: Vec<NestedFieldRef>,
    mapping: Vec<MappedField>,
    last_id: i32,
}

impl Columns {
    pub fn of(table: &TableMetadata) -> Result<Self, WriteError> {
        let mapping = table.properties().get(NAME_MAPPING);
        let mapping = mapping.map(|text| text.parse::<NameMapping>()).transpose();
        let mapping = mapping.map_err(|_| {
            misconfigured(format_args!(
                "the Iceberg table's {NAME_MAPPING} cannot be read"
            ))
        })?;
        Ok(Self {
            fields: table.current_schema().as_struct().fields().to_vec(),
            mapping: mapping.map(|it| it.fields().to_vec()).unwrap_or_default(),
            last_id: table.last_column_id(),
        })
    }

    /// The schema of a new table. The catalog may number it anew, so the mapping must follow later.
    pub fn for_new_table(file: &Footer) -> Result<(Self, Schema), WriteError> {
        let mut columns = Self {
            fields: Vec::new(),
            mapping: Vec::new(),
            last_id: 0,
        };
        columns.admit(file)?;
        let schema = Schema::builder().with_fields(columns.fields.clone());
        Ok((columns, schema.build().map_err(misconfigured)?))
    }

    /// `None` if the table has dropped the column.
    pub fn field(&self, name: &str) -> Option<&NestedFieldRef> {
        let mut ids = self.mapped(name).filter_map(MappedField::field_id);
        ids.find_map(|id| self.fields.iter().find(|field| field.id == id))
    }

    fn mapped(&self, name: &str) -> impl Iterator<Item = &MappedField> {
        let has_name = move |it: &&MappedField| it.names().iter().any(|known| known == name);
        self.mapping.iter().filter(has_name)
    }

    /// What the table needs before it can take these files, if anything.
    pub fn change_for<'a>(
        table: &TableMetadata,
        files: impl Iterator<Item = &'a Footer>,
    ) -> Result<Option<Change>, WriteError> {
        let mut columns = Self::of(table)?;
        let mapping = columns.mapping.clone();
        for file in files {
            columns.admit(file)?;
        }
        if columns.mapping == mapping {
            return Ok(None);
        }
        let mut updates = Vec::new();
        if columns.last_id != table.last_column_id() {
            let highest = table.schemas_iter().map(|it| it.schema_id()).max();
            let schema = Schema::builder()
                .with_schema_id(highest.unwrap_or(0) + 1)
                .with_identifier_field_ids(table.current_schema().identifier_field_ids())
                .with_fields(columns.fields);
            let schema = schema.build().map_err(misconfigured)?;
            updates.push(TableUpdate::AddSchema { schema });
            updates.push(TableUpdate::SetCurrentSchema { schema_id: -1 });
        }
        let mapping = serde_json::to_string(&columns.mapping).map_err(unavailable)?;
        updates.push(TableUpdate::SetProperties {
            updates: HashMap::from([(NAME_MAPPING.to_owned(), mapping)]),
        });
        let requirements = vec![
            TableRequirement::CurrentSchemaIdMatch {
                current_schema_id: table.current_schema_id(),
            },
            TableRequirement::LastAssignedFieldIdMatch {
                last_assigned_field_id: table.last_column_id(),
            },
        ];
        Ok(Some(Change {
            requirements,
            updates,
        }))
    }

    fn admit(&mut self, file: &Footer) -> Result<(), WriteError> {
        for column in &file.columns {
            if self.mapped(&column.name).next().is_none() {
                self.map(column);
            }
        }
        self.separate(file);
        for column in &file.columns {
            if let Some(field) = self.field(&column.name)
                && !holds(&field.field_type, column)
            {
                let list = column.item_name.as_ref().map_or("", |_| "a list of ");
                return Err(misconfigured(format_args!(
                    "the Iceberg table's column {} has the type {}, but the archive's files hold \
                     {list}{}; drop the column from the table, or name a new table",
                    field.name, field.field_type, column.kind
                )));
            }
        }
        for field in self.fields.iter().filter(|field| field.required) {
            let fills = |it: &Column| it.nulls == Some(0) && self.field(&it.name) == Some(field);
            if !file.columns.iter().any(fills) {
                return Err(misconfigured(format_args!(
                    "the Iceberg table requires a value in {}, which some of the archive's rows \
                     lack; make the column optional",
                    field.name
                )));
            }
        }
        Ok(())
    }

    /// To the archive, names that differ only in case are those of one field.
    fn map(&mut self, column: &Column) {
        let is_same = |name: &String| name.to_lowercase() == column.name.to_lowercase();
        let earlier = self
            .mapping
            .iter()
            .find(|it| it.names().iter().any(is_same));
        let earlier = earlier.and_then(MappedField::field_id);
        let mut fields = self.fields.iter();
        let known = fields.find(|it| earlier.map_or(is_same(&it.name), |id| it.id == id));
        let field = known.cloned();
        let field = field.unwrap_or_else(|| self.add(column, &column.name));
        self.map_to(column, &field);
    }

    /// Engines map a renamed field under both names. If the archive then gains a column with the
    /// new name, that needs a field of its own.
    fn separate(&mut self, file: &Footer) {
        let mut fillers = HashMap::<i32, &Column>::new();
        for column in &file.columns {
            let Some(field) = self.field(&column.name).cloned() else {
                continue;
            };
            let Some(other) = fillers.insert(field.id, column) else {
                continue;
            };
            let (old, new) = if other.name == field.name {
                (column, other)
            } else {
                (other, column)
            };
            fillers.insert(field.id, old);
            for mapped in &mut self.mapping {
                let names = mapped.names().iter().filter(|name| **name != new.name);
                let items = mapped.fields().iter().map(|item| MappedField::clone(item));
                *mapped =
                    MappedField::new(mapped.field_id(), names.cloned().collect(), items.collect());
            }
            let mut name = new.name.clone();
            while self
                .fields
                .iter()
                .any(|it| it.name.eq_ignore_ascii_case(&name))
            {
                name.push('_');
            }
            let field = self.add(new, &name);
            self.map_to(new, &field);
        }
    }

    fn map_to(&mut self, column: &Column, field: &NestedField) {
        let mut names = vec![column.name.clone()];
        for old in self
            .mapping
            .extract_if(.., |it| it.field_id() == Some(field.id))
        {
            names.extend_from_slice(old.names());
        }
        let mut items = Vec::new();
        if let Type::List(list) = &*field.field_type {
            let mut names = vec!["element".to_owned()];
            names.extend(column.item_name.clone().filter(|name| name != "element"));
            let id = list.element_field.id;
            items.push(MappedField::new(Some(id), names, Vec::new()));
        }
        self.mapping
            .push(MappedField::new(Some(field.id), names, items));
    }

    fn add(&mut self, column: &Column, name: &str) -> NestedFieldRef {
        self.last_id += 1;
        let (id, mut kind) = (self.last_id, Type::Primitive(column.kind.clone()));
        if column.item_name.is_some() {
            self.last_id += 1;
            let item = NestedField::list_element(self.last_id, kind, false);
            kind = Type::List(ListType::new(item.into()));
        }
        let field = Arc::new(NestedField::optional(id, name, kind));
        self.fields.push(Arc::clone(&field));
        field
    }
}

fn holds(field: &Type, column: &Column) -> bool {
    use PrimitiveType::Decimal;
    let values = match (field, &column.item_name) {
        (Type::List(list), Some(_)) => list.element_field.field_type.as_primitive_type(),
        (_, Some(_)) => None,
        (_, None) => field.as_primitive_type(),
    };
    match (values, &column.kind) {
        (
            Some(Decimal { precision, scale }),
            Decimal {
                precision: digits,
                scale: places,
            },
        ) => precision >= digits && scale == places,
        (values, kind) => values == Some(kind),
    }
}
