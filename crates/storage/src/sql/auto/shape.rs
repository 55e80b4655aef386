//! The config's tables, with a field for each column that the database had at one moment.

use std::sync::Arc;

use crate::sql::writer::{Assumed, Basis};
use crate::sql::{
    Connection, DbError, Description, Dialect, EventTable, Events, StoredColumn, Tables, join,
    locate,
};
use crate::table::fields::{AutoColumn, DeclaredType, FieldName, FieldType, Value};
use crate::table::{Identifier, KeyRule, Projection, Table, TableName};

/// What stays the same while the tables change.
pub(crate) struct Settings {
    /// As the config has them.
    pub tables: Tables,
    pub dialect: &'static dyn Dialect,
    pub shared_keys: KeyRule,
    pub auto_create: bool,
}

/// A table's real name and its description. `None` if it is missing, or does not follow the data.
pub(super) type Found = Option<(TableName, Description)>;

pub(super) struct Shape {
    pub settings: Arc<Settings>,
    pub tables: Tables,
    pub projection: Arc<Events>,
    /// One for each table.
    pub states: Vec<TableState>,
}

#[derive(Default)]
pub(super) struct TableState {
    pub found: Found,
    /// The first message will create it.
    pub is_awaited: bool,
    /// How many columns it may still get. `None` if it is not to be changed at all.
    pub room: Option<usize>,
    /// The columns that a number may outgrow, each with its position in a row.
    pub numeric: Vec<(usize, StoredColumn)>,
    /// Why it can take no row, in words that follow its name.
    obstacle: Option<String>,
}

impl Settings {
    /// One for each table.
    pub(super) async fn find(
        &self,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Found>, DbError> {
        let mut found = Vec::new();
        for table in self.tables.all() {
            found.push(match table.fields.auto() {
                Some(_) => locate(connection, &table.name)
                    .await
                    .map_err(DbError::blaming_no_record)?,
                None => None,
            });
        }
        Ok(found)
    }

    pub(super) fn nothing_found(&self) -> Vec<Found> {
        vec![None; self.tables.all().len()]
    }

    /// Gives `table` its fields. `own` has the columns that the config alone gives it.
    fn fit(&self, table: &mut EventTable, own: &Table, found: Found) -> TableState {
        let Some(config) = table.fields.auto() else {
            return TableState::default();
        };
        let most = config.max_columns.usize().min(self.dialect.max_columns());
        let is_awaited_part =
            |name: &Identifier| table.fields.awaited().any(|it| name.is(&it.name));
        let ours = own
            .columns
            .iter()
            .map(|it| &it.name)
            .chain(&own.inserted_at);
        let ours = Vec::from_iter(ours.filter(|name| !is_awaited_part(name)));
        let mut taken = Vec::from_iter(ours.iter().map(|name| name.as_str()));
        let stored = found.as_ref().map_or(&[][..], |(_, it)| &it.columns);
        let mut columns = Vec::new();
        for stored in stored
            .iter()
            .filter(|it| !ours.iter().any(|name| name.is(&it.name)))
        {
            match auto_column(stored).filter(|_| self.dialect.can_fill(stored)) {
                Some(column) => columns.push(column),
                None => taken.push(&stored.name),
            }
        }
        let width = stored
            .len()
            .max(own.columns.len() + own.inserted_at.iter().len());
        let is_view = found.as_ref().is_some_and(|(_, it)| it.is_view);
        let grows = self.auto_create && !is_view;
        let mut obstacle = None;
        match table.fields.with_columns(&columns, &taken, grows) {
            Ok(fields) => table.follow(fields, &self.tables.rules),
            Err(problem) => obstacle = Some(format!("does not suit upsert_key, which {problem}")),
        }
        let awaited = join(table.fields.awaited(), ", ", |it| it.name.to_string());
        if found.is_some() && obstacle.is_none() && !awaited.is_empty() {
            obstacle = Some(format!(
                "has no column that the sink can fill for {awaited}, which upsert_key names"
            ));
        }
        TableState {
            is_awaited: found.is_none() && grows,
            room: (grows && obstacle.is_none()).then(|| most.saturating_sub(width)),
            numeric: Vec::new(),
            obstacle,
            found,
        }
    }
}

/// `None` for a column that takes no value, or whose name no field can have.
pub(super) fn auto_column(stored: &StoredColumn) -> Option<AutoColumn> {
    let (kind, is_list) = stored.best_field();
    let name = FieldName::new(&stored.name).ok();
    Some(AutoColumn {
        name: name.filter(|_| !stored.is_generated)?,
        declared: DeclaredType { kind, is_list },
        takes_empty_text: !stored.refuses_empty_text && stored.fit(&Value::from("")).is_ok(),
    })
}

impl Shape {
    pub fn new(settings: &Arc<Settings>, found: Vec<Found>) -> Self {
        let mut tables = settings.tables.clone();
        let own = Events::new(&tables, settings.shared_keys);
        let each = tables.tables.iter_mut().zip(own.tables()).zip(found);
        let mut states =
            Vec::from_iter(each.map(|((table, own), found)| settings.fit(table, own, found)));
        let projection = Arc::new(Events::new(&tables, settings.shared_keys));
        for (state, table) in states.iter_mut().zip(projection.tables()) {
            if let Some((_, found)) = state.found.as_ref().filter(|_| state.room.is_some()) {
                state.numeric = numeric_columns(table, found);
            }
        }
        Self {
            settings: Arc::clone(settings),
            tables,
            projection,
            states,
        }
    }

    /// Whether these have the columns that it was made from.
    pub fn is_of(&self, found: &[Found]) -> bool {
        let mut pairs = self.states.iter().zip(found);
        pairs.all(|(state, found)| columns_of(&state.found) == columns_of(found))
    }

    pub fn basis(&self) -> Basis {
        let assumed = |(table, state): (&EventTable, &TableState)| {
            table.fields.auto()?;
            let awaited = state
                .is_awaited
                .then_some("will be created by the first message");
            let problem = state.obstacle.as_deref().or(awaited);
            let name = &table.name;
            Some(Assumed {
                columns: columns_of(&state.found).cloned(),
                is_awaited: state.is_awaited,
                obstacle: problem
                    .map(|it| DbError::misconfigured(format!("the table {name} {it}"))),
            })
        };
        Basis::new(
            self.tables
                .all()
                .iter()
                .zip(&self.states)
                .map(assumed)
                .collect(),
        )
    }
}

fn columns_of(found: &Found) -> Option<&Vec<StoredColumn>> {
    found.as_ref().map(|(_, description)| &description.columns)
}

fn numeric_columns(table: &Table, found: &Description) -> Vec<(usize, StoredColumn)> {
    let numeric = table.columns.iter().enumerate().filter_map(|(at, column)| {
        let is_watched = column.may_widen && column.kind != FieldType::Boolean;
        let stored = found.column(&column.name).filter(|_| is_watched)?;
        // A column that is wider than any that we make needs no second look at each value.
        (stored.digits()?.0 <= u8::MAX.into()).then(|| (at, stored.clone()))
    });
    numeric.collect()
}
