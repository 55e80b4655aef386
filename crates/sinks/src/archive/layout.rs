//! The settings that say what a row is and where it lies. An archive keeps them for life.

use std::fmt;

use nats_sink_model::config::Reader;
use nats_sink_storage::changes::{ChangeFormat, Reading};
use nats_sink_storage::table::fields::{DeclaredType, FieldSource, JsonPath, Step};
use nats_sink_storage::table::{Column, Identifier};
use serde::{Deserialize, Serialize};

use super::config::{ArchiveConfig, Partition};
use super::format::{COLUMNS, ROW_INDEX, event_column, plain_event_value};
use super::partition::{Term, Transform};

/// As the log records them. The default is all that 0.1.0 can write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Layout {
    pub partition_by: Vec<String>,
    pub rows: Option<String>,
    /// `None` is all.
    pub event_columns: Option<Vec<String>>,
}

impl Layout {
    /// Whether each row is one message, with all that is known of it.
    pub fn holds_whole_messages(&self) -> bool {
        self.rows.is_none() && self.event_columns.is_none()
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.partition_by[..] {
            [] => write!(formatter, "no partition_by, ")?,
            terms => write!(formatter, "partition_by {terms:?}, ")?,
        }
        match &self.rows {
            None => write!(formatter, "no rows and ")?,
            Some(path) => write!(formatter, "rows {path:?} and ")?,
        }
        match &self.event_columns {
            None => write!(formatter, "all event columns"),
            Some(names) => write!(formatter, "event_columns {names:?}"),
        }
    }
}

impl ArchiveConfig {
    pub(super) fn terms(&self) -> &[Term] {
        self.partition_by.as_deref().unwrap_or_default()
    }

    pub(super) fn layout(&self) -> Layout {
        let kept = Vec::from_iter(self.event_names().map(str::to_owned));
        Layout {
            partition_by: self.terms().iter().map(Term::to_string).collect(),
            rows: self.rows.as_ref().map(ToString::to_string),
            event_columns: (kept.len() < self.possible_event_names().count()).then_some(kept),
        }
    }

    pub(super) fn reading(&self) -> Reading {
        Reading {
            only_appends: false,
            changes: ChangeFormat::None,
            rows: self.rows.clone(),
        }
    }

    fn possible_event_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let names = COLUMNS.into_iter().map(|(name, _)| name);
        names.chain(self.rows.is_some().then_some(ROW_INDEX))
    }

    /// The event columns that its files have, in their order.
    pub(super) fn event_names(&self) -> impl Iterator<Item = &'static str> {
        self.possible_event_names().filter(|name| {
            let is_it = |kept: &String| kept.trim().eq_ignore_ascii_case(name);
            let kept = self.event_columns.as_ref();
            kept.is_none_or(|kept| kept.iter().any(is_it))
        })
    }

    pub(super) fn keeps(&self, event_column: &str) -> bool {
        self.event_names().any(|name| name == event_column)
    }

    /// The columns that a reader makes of the folders' names, and that no file has.
    pub(super) fn folder_columns(&self) -> Vec<String> {
        let of_period = self.partition.into_iter().flat_map(Partition::folder_names);
        let terms = self.terms().iter();
        let derived = terms.filter(|term| term.transform != Transform::Identity);
        let of_period = of_period.map(|name| (*name).to_owned());
        of_period.chain(derived.map(Term::name)).collect()
    }

    /// The names that no field may have.
    pub(super) fn taken_names(&self) -> Vec<String> {
        let own = self.event_names().map(str::to_owned);
        own.chain(self.folder_columns()).collect()
    }

    pub(super) fn check_layout(&mut self, reader: &mut Reader) {
        if self.partition_by.is_none() {
            self.partition.get_or_insert(Partition::Day);
        } else if self.partition.is_some() {
            let problem = "must be left out, because partition_by replaces it. For the day on \
                           which the stream stored a message, add \"day(timestamp)\" there";
            reader.fault("partition", problem);
        }
        match self.rows {
            Some(_) => self.fields.follow_elements(),
            None => self.fields.refuse_elements(reader),
        }
        self.fields.refuse_kv_key(reader);
        self.check_event_columns(reader);
        self.check_terms(reader);
        for name in self.taken_names() {
            if let Some(position) = self.fields.position(&name) {
                let problem = format!("must not be {name}, which is a column of the archive");
                reader.at("fields", |reader| {
                    reader.at(position, |reader| reader.fault("name", problem));
                });
            }
        }
    }

    fn check_event_columns(&self, reader: &mut Reader) {
        let Some(names) = &self.event_columns else {
            return;
        };
        let known = Vec::from_iter(self.possible_event_names());
        let is_known = |name: &String| known.iter().any(|it| it.eq_ignore_ascii_case(name.trim()));
        let problem = format!("must hold only these names: {}", known.join(", "));
        reader.require(names.iter().all(is_known), "event_columns", &problem);
        reader.require(
            !names.is_empty() || !self.fields.gives_no_column(),
            "event_columns",
            "must not be empty without `fields`, because a row would have no column",
        );
    }

    /// Also gives each term its column's own spelling.
    fn check_terms(&mut self, reader: &mut Reader) {
        let mut names = Vec::new();
        for at in 0..self.terms().len() {
            let term = &self.terms()[at];
            let column = self.column_of(term).and_then(|column| {
                let (name, declared) = (column.name.to_string(), DeclaredType::from(&column));
                let misfit = |taken| format!("names {name}, of the type {declared}, but {taken}");
                term.transform.check(declared).map_err(misfit)?;
                Ok(name)
            });
            let name = term.name().to_lowercase();
            let problem = match (column, &mut self.partition_by) {
                _ if names.contains(&name) => Some(format!("must not repeat the folder {name}")),
                (Ok(column), Some(terms)) => {
                    terms[at].column = column;
                    None
                }
                (column, _) => column.err(),
            };
            if let Some(problem) = problem {
                reader.at("partition_by", |reader| reader.refuse_at(at, problem));
            }
            names.push(name);
        }
    }

    fn column_of(&self, term: &Term) -> Result<Column, String> {
        if let Some(at) = self.fields.position(&term.column) {
            let field = &self.fields[at];
            return Ok(field.column(Identifier::new(field.name.as_str())));
        }
        let plain = self.event_names();
        let plain = Vec::from_iter(plain.filter(|name| plain_event_value(name).is_some()));
        let found = plain
            .iter()
            .find(|it| it.eq_ignore_ascii_case(&term.column));
        found.map(|name| event_column(name)).ok_or_else(|| {
            let mut problem = "must name a field that `fields` lists with its type".to_owned();
            if !plain.is_empty() {
                problem += &format!(", or one of the event columns {}", plain.join(", "));
            }
            problem + ". " + &self.advice_for_unlisted(term)
        })
    }

    /// A folder needs its column's type before any message comes, so `"auto"` cannot supply it.
    fn advice_for_unlisted(&self, term: &Term) -> String {
        let is_unlisted = |it: &&Term| {
            let mut own = self.event_names();
            self.fields.position(&it.column).is_none()
                && !own.any(|name| name.eq_ignore_ascii_case(&it.column))
        };
        let mut unlisted = Vec::from_iter(self.terms().iter().filter(is_unlisted));
        if !unlisted.contains(&term) {
            return format!("The event column {} cannot be a folder", term.column);
        }
        // Of two terms for one column, that of a time shows the type.
        unlisted.sort_by_key(|it| (it.column.to_lowercase(), !it.transform.takes_time()));
        unlisted.dedup_by_key(|it| it.column.to_lowercase());
        let entries = Vec::from_iter(unlisted.into_iter().map(|it| self.likely_field(it)));
        let entries = entries.join(", ");
        if self.fields.auto().is_some() && self.fields.is_empty() {
            format!(r#"Write "fields": [{entries}, "auto"]"#)
        } else {
            format!("Add {entries} to `fields`")
        }
    }

    fn likely_field(&self, term: &Term) -> String {
        let name = &term.column;
        let path = JsonPath(vec![Step::Key(name.clone())]);
        let source = match self.rows {
            Some(_) => FieldSource::Element(path),
            None => FieldSource::Payload(path),
        };
        let source = serde_json::Value::from(source.to_string());
        let is_time = term.transform.takes_time();
        let kind = if is_time { "timestamp" } else { "text" };
        format!(r#"{{"name": "{name}", "from": {source}, "type": "{kind}"}}"#)
    }
}
