//! Changes the tables so that they take what records need.

use std::collections::{HashMap, HashSet};

use nats_sink_model::record::{ErrorType, Rejection};

use super::shape::{Found, Shape};
use super::survey::{Need, Survey};
use crate::sql::{
    Capacity, Connection, DbError, Description, Fault, StoredColumn, add_column, create_missing,
    widen_column,
};
use crate::table::fields::forms_of;
use crate::table::{Column, Projection, Role, Table};

/// The changes that one write has asked for. None is asked for twice, so the write comes to an end.
#[derive(Default)]
pub(super) struct Growth {
    /// By the table's position and the need's words: what to tell a record that still needs it.
    tried: HashMap<(usize, String), Rejection>,
}

impl Growth {
    /// `None` unless the record needs a change that has been asked for in vain.
    pub fn refusal(&self, survey: &Survey) -> Option<&Rejection> {
        let mut needs = survey.needs.iter();
        needs.find_map(|need| self.tried.get(&(survey.table, need.to_string())))
    }

    /// The records whose needs can be met together. One that shares a column with an earlier one
    /// waits for the next round, because that column's type may then reject it.
    pub fn next_round<'a>(&self, shape: &Shape, surveys: &'a [Survey]) -> Vec<&'a Survey> {
        let mut room = Vec::from_iter(shape.states.iter().map(|it| it.room.unwrap_or_default()));
        let (mut claimed, mut chosen) = (HashSet::new(), Vec::new());
        for survey in surveys {
            if survey.needs.is_empty() || self.refusal(survey).is_some() {
                continue;
            }
            let claims = survey.needs.iter().flat_map(|need| match need {
                Need::Table => forms_of(""),
                Need::Column { name, .. } | Need::Digits { name, .. } => {
                    forms_of(name.spellings().last().unwrap_or_default())
                }
            });
            let claims = Vec::from_iter(claims.map(|form| (survey.table, form)));
            let is_column = |need: &&Need| matches!(need, Need::Column { .. });
            let left =
                room[survey.table].checked_sub(survey.needs.iter().filter(is_column).count());
            let has_room = left.is_some() || survey.needs[0] == Need::Table;
            if has_room && !claims.iter().any(|claim| claimed.contains(claim)) {
                room[survey.table] = left.unwrap_or_default();
                chosen.push(survey);
            }
            claimed.extend(claims);
        }
        chosen
    }

    /// Stops at the first change that the database refuses. The caller must describe the table
    /// again, which also shows whether the connection has survived that.
    pub async fn meet(
        &mut self,
        connection: &mut dyn Connection,
        shape: &Shape,
        survey: &Survey,
    ) -> Result<(), DbError> {
        let name = &shape.tables.all()[survey.table].name;
        for need in &survey.needs {
            let met = match change(connection, shape, survey, need).await {
                // Such a fault is not of one message's making. A foreign key, though, refuses a
                // widening with an error of that kind.
                Err(error)
                    if error.fault == Fault::Misconfigured
                        && !matches!(need, Need::Digits { .. }) =>
                {
                    return Err(error.context(format_args!("the table {name} cannot {need}")));
                }
                Err(error) if matches!(error.fault, Fault::Contention | Fault::Changed) => {
                    return Err(error);
                }
                met => met,
            };
            let cause = met.as_ref().err().map(|cause| format!(": {cause}"));
            let reason = format!(
                "the table {name} cannot {need}{}",
                cause.unwrap_or_default()
            );
            let rejection = Rejection::new(ErrorType::PermanentSink, reason);
            self.tried
                .insert((survey.table, need.to_string()), rejection);
            if met != Ok(true) || *need == Need::Table {
                break;
            }
        }
        Ok(())
    }
}

/// False if it cannot be made. A new table gets all the columns that the record needs.
async fn change(
    connection: &mut dyn Connection,
    shape: &Shape,
    survey: &Survey,
    need: &Need,
) -> Result<bool, DbError> {
    let Some((name, _)) = &shape.states[survey.table].found else {
        let imagined = imagine(shape, &[survey]);
        let table = &imagined.projection.tables()[survey.table];
        return create_missing(connection, table, None).await;
    };
    let table = Table::new(name.clone(), Vec::new());
    match need {
        Need::Table => Ok(true),
        Need::Column { name, declared } => {
            let column = Column {
                is_list: declared.is_list,
                ..Column::new(name.clone(), declared.kind, Role::Field)
            };
            add_column(connection, &table, &column).await.map(|()| true)
        }
        Need::Digits { name, whole, scale } => {
            widen_column(connection, &table, name, (*whole, *scale)).await
        }
    }
}

/// The shape once the tables have the columns that these records need.
pub(super) fn imagine(shape: &Shape, surveys: &[&Survey]) -> Shape {
    let mut found: Vec<Found> = shape.states.iter().map(|it| it.found.clone()).collect();
    for survey in surveys {
        let missing = || {
            (
                shape.tables.all()[survey.table].name.clone(),
                Description::default(),
            )
        };
        let (_, description) = found[survey.table].get_or_insert_with(missing);
        let columns = &mut description.columns;
        for need in &survey.needs {
            match need {
                Need::Table => {}
                Need::Column { name, declared } => columns.push(StoredColumn {
                    holds: Some(declared.kind),
                    is_list: declared.is_list,
                    ..StoredColumn::new(name.to_string(), declared.to_string(), Capacity::Any)
                }),
                Need::Digits { name, .. } => {
                    for column in columns.iter_mut().filter(|it| it.name == name.as_str()) {
                        column.capacity = Capacity::Any;
                    }
                }
            }
        }
    }
    Shape::new(&shape.settings, found)
}
