//! A record's rows in one shape, and what its table lacks for them.

use std::collections::HashMap;

use derive_more::Display;
use nats_sink_model::json::has_escaped_nul;
use nats_sink_model::record::{ErrorType, Record, Rejection, Timestamp};

use super::shape::Shape;
use crate::sql::evolve::wider_digits;
use crate::sql::real_columns::misfit;
use crate::sql::{DbError, Description, StoredColumn};
use crate::table::fields::{
    DeclaredType, FieldType, IgnoredKeys, Outlook, Stray, Unplaced, Value, first_type, forms_of,
    shortened,
};
use crate::table::{Change, Identifier, OwnedRows, Projection, Table};

/// A change to a table. It prints as words that follow "cannot".
#[derive(Clone, Debug, PartialEq, Display)]
pub(super) enum Need {
    #[display("be created")]
    Table,
    #[display("get the column {name} as {declared}")]
    Column {
        name: Identifier,
        declared: DeclaredType,
    },
    #[display("widen its column {name} to {whole} digits and {scale} decimals")]
    Digits {
        name: Identifier,
        whole: u8,
        scale: u8,
    },
}

pub(super) struct Survey {
    /// The position of the record's table.
    pub table: usize,
    /// They must not be written while there are needs.
    pub rows: Result<OwnedRows, Rejection>,
    /// Widenings come before new columns, because a database is more likely to refuse them. A
    /// rejected record has none.
    pub needs: Vec<Need>,
    /// How many values have no column, and will get none.
    pub ignored: u64,
    /// The keys of those that have not been logged, each with the cause.
    pub news: Vec<(String, &'static str)>,
}

/// Goes through the strays of one record.
struct Surveyor<'a> {
    shape: &'a Shape,
    table: usize,
    /// `None` for an encrypted payload, whose keys are secret.
    log: Option<&'a IgnoredKeys>,
    /// The columns to add, each with its key.
    columns: Vec<(String, DeclaredType)>,
    /// The position in `columns` for each form of each key.
    positions: HashMap<String, usize>,
    /// How many of them are parts of the key, which take no room.
    key_parts: usize,
    misfit: Option<String>,
    /// The keys of those whose type cannot be told from the value.
    doubtful: Vec<String>,
    ignored: u64,
    news: Vec<(String, &'static str)>,
}

impl Survey {
    /// `logs` has one item for each table.
    pub fn of(shape: &Shape, logs: &[IgnoredKeys], record: &Record, now: Timestamp) -> Self {
        let table = shape.projection.table_of(record);
        let mut surveyor = Surveyor {
            shape,
            table,
            log: (!record.is_sealed()).then(|| &logs[table]),
            columns: Vec::new(),
            positions: HashMap::new(),
            key_parts: 0,
            misfit: None,
            doubtful: Vec::new(),
            ignored: 0,
            news: Vec::new(),
        };
        let rows = OwnedRows::with_strays(&*shape.projection, record, now, |it| surveyor.row(it));
        let (rows, needs) = match rows.and_then(|rows| Ok((surveyor.needs(&rows)?, rows))) {
            Ok((needs, rows)) => (Ok(rows), needs),
            Err(rejection) => (Err(rejection), Vec::new()),
        };
        Self {
            table,
            rows,
            needs,
            ignored: surveyor.ignored,
            news: surveyor.news,
        }
    }

    /// A rejection counts, because someone may have changed the table so that the record fits.
    pub fn depends_on_table(&self) -> bool {
        self.rows.is_err() || !self.needs.is_empty()
    }
}

impl Surveyor<'_> {
    fn row(&mut self, strays: &[Stray<'_>]) {
        let mut candidates = Vec::new();
        for stray in strays {
            match self.refusal(stray) {
                Some(cause) => self.ignore(&stray.key, cause),
                None => candidates.push(stray),
            }
        }
        if candidates.is_empty() {
            return;
        }
        let contested = Stray::contested_forms(candidates.iter().copied());
        for stray in candidates {
            let forms = forms_of(&stray.key);
            if stray.cause == Unplaced::Unknown && forms.iter().any(|it| contested.contains(it)) {
                self.ignore(&stray.key, Stray::CONTESTED);
            } else {
                self.want(stray, forms);
            }
        }
    }

    /// Why the key can have no column.
    fn refusal(&self, stray: &Stray<'_>) -> Option<&'static str> {
        let (key, settings) = (&*stray.key, &self.shape.settings);
        Some(match (stray.cause, self.shape.states[self.table].room) {
            (Unplaced::Taken | Unplaced::Ambiguous, _) => return stray.refusal(),
            (_, None) => "there is none of that name, and the sink may add none",
            (Unplaced::Awaited, _) => return None,
            (_, Some(0)) => Stray::NO_ROOM,
            _ if stray.refusal().is_some() => return stray.refusal(),
            _ if !settings.tables.rules.can_create(key)
                || !settings.dialect.takes_column_name(key) =>
            {
                "the database takes no column of that name"
            }
            _ => return None,
        })
    }

    fn ignore(&mut self, key: &str, cause: &'static str) {
        self.ignored += 1;
        if self.log.is_some_and(|log| log.would_log(key)) {
            self.news.push((shortened(key).to_owned(), cause));
        }
    }

    fn want(&mut self, stray: &Stray<'_>, forms: [String; 2]) {
        let dialect = self.shape.settings.dialect;
        let is_key = stray.cause == Unplaced::Awaited;
        let known = forms.iter().find_map(|form| self.positions.get(form));
        let declared = if let Some(at) = known {
            self.columns[*at].1
        } else {
            let room = self.shape.states[self.table].room.unwrap_or_default();
            if !is_key && self.columns.len() - self.key_parts >= room {
                // The others will fill the table, and the next survey ignores this one.
                return;
            }
            let outlook = match dialect.widest_decimal() {
                _ if is_key => Outlook::Key,
                Some(_) => Outlook::Widens,
                None => Outlook::Fixed,
            };
            let guess = || first_type(&stray.key, stray.json, outlook).into();
            let declared = stray.declared.unwrap_or_else(guess);
            self.positions
                .extend(forms.map(|form| (form, self.columns.len())));
            self.columns.push((stray.key.to_string(), declared));
            self.key_parts += usize::from(is_key);
            if stray.may_be_encoded {
                self.doubtful.push(stray.key.to_string());
            }
            declared
        };
        if let Some(problem) = self.misfit_of(stray, declared, is_key) {
            let key = &stray.key;
            self.misfit = Some(format!("field {key} ({declared}): the value {problem}"));
        }
    }

    /// The rows of one message may disagree about a new column, and some text fits none.
    fn misfit_of(
        &self,
        stray: &Stray<'_>,
        declared: DeclaredType,
        is_key: bool,
    ) -> Option<&'static str> {
        use FieldType::{Decimal, Float, Integer, Json, Text};
        let takes_nul = self.shape.settings.dialect.takes_nul_in_json();
        match (declared.kind, stray.json.as_bytes()) {
            (Float | Json, _) if is_key => Some("cannot be a key"),
            (Text, [b'"', ..]) if !takes_nul && has_escaped_nul(stray.json) => {
                Some("has a NUL, which the database cannot store")
            }
            _ if stray.declared.is_some() => None,
            (Text, [b'{' | b'[', ..]) | (Integer | Decimal { .. }, [b'-' | b'0'..=b'9', ..]) => {
                None
            }
            (kind, _) => kind.read_json(stray.json).err(),
        }
    }

    fn needs(&mut self, rows: &OwnedRows) -> Result<Vec<Need>, Rejection> {
        let state = &self.shape.states[self.table];
        let table = &self.shape.projection.tables()[self.table];
        let mut needs = Vec::new();
        if let Some(problem) = self.misfit.take() {
            return Err(Rejection::new(ErrorType::Validation, problem));
        }
        if !self.doubtful.is_empty() {
            let problem = format!(
                "fields \"auto\": without Debezium's schema, a value may be an encoded date, time \
                 or decimal. Let Debezium send schemas, or list a field or create a column for: {}",
                self.doubtful.join(", ")
            );
            return Err(Rejection::new(ErrorType::Validation, problem));
        }
        if state.is_awaited && !rows.0.is_empty() {
            if table.columns.is_empty() && self.columns.is_empty() {
                let problem =
                    "no key of the payload gives a column, so there is no table to create";
                return Err(Rejection::new(ErrorType::Validation, problem));
            }
            needs.push(Need::Table);
        }
        let found = state.found.as_ref().map(|(_, found)| found);
        let mut widened = Vec::new();
        for row in rows.0.iter().filter(|row| row.change == Change::Put) {
            for (at, stored) in &state.numeric {
                if let Err(problem) = stored.fit(&row.values[*at]) {
                    let need = self.widening(stored, &row.values[*at]);
                    let need = need.ok_or_else(|| refused(problem, stored))?;
                    if !needs.contains(&need) {
                        needs.push(need);
                        widened.push(*at);
                    }
                }
            }
        }
        let rules = &self.shape.settings.tables.rules;
        needs.extend(self.columns.iter().map(|(key, declared)| Need::Column {
            name: rules.fold(key),
            declared: *declared,
        }));
        if let Some(found) = found.filter(|_| !needs.is_empty()) {
            for row in rows.0.iter().filter(|row| row.change == Change::Put) {
                self.try_row(table, found, &row.values, &widened)?;
            }
        }
        Ok(needs)
    }

    fn widening(&self, stored: &StoredColumn, value: &Value) -> Option<Need> {
        let (_, found) = self.shape.states[self.table].found.as_ref()?;
        let (whole, scale) = wider_digits(found, stored, value, self.shape.settings.dialect)?;
        let name = Identifier::new(&stored.name);
        Some(Need::Digits { name, whole, scale })
    }

    /// Finds what the columns' types would refuse, so that such a message changes no table.
    fn try_row(
        &self,
        table: &Table,
        found: &Description,
        row: &[Value],
        widened: &[usize],
    ) -> Result<(), Rejection> {
        let takes_nul = self.shape.settings.dialect.takes_nul_in_json();
        for (at, (column, value)) in table.columns.iter().zip(row).enumerate() {
            let stored = found.column(&column.name);
            let Some(stored) = stored.filter(|_| column.is_field() && !widened.contains(&at))
            else {
                continue;
            };
            let problem = match value {
                Value::Text(text) if !takes_nul && text.contains('\0') => Some("a NUL"),
                _ => misfit(
                    stored,
                    value,
                    table.keeps_missing,
                    self.shape.settings.dialect,
                ),
            };
            if let Some(problem) = problem {
                return Err(refused(problem, stored));
            }
        }
        Ok(())
    }
}

fn refused(problem: &str, column: &StoredColumn) -> Rejection {
    DbError::bad_row(problem, Some(&Identifier::new(&column.name))).rejection()
}
