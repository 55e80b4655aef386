//! A JSON Lines file. A kill can cut a write short, so lines are not added to the file itself.
//! Two copies take turns instead, and each commit brings the hidden one up to date.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use jiter::{Jiter, JiterError};
use nats_sink_model::json::Json;
use nats_sink_storage::sql::EachRow;
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{JsonLines, Table};

use super::place::{Place, has_content, unless_missing};
use super::spelling::{Respelt, time_as_text};
use super::{Format, NextRows, other_layout, unsuitable};

const PIECE_BYTES: usize = 1 << 20;

/// Changes when another program writes or replaces a file.
type Version = (u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

pub(super) struct JsonLinesFile {
    table: Table,
    staged: Option<File>,
    /// The hidden copy, and the version of the file whose beginning it holds.
    spare: Option<(File, Version)>,
}

impl JsonLinesFile {
    pub fn new(table: &Table) -> Self {
        Self {
            table: table.clone(),
            staged: None,
            spare: None,
        }
    }

    fn write(&self, mut file: &File, rows: &mut NextRows<'_>) -> io::Result<()> {
        let mut lines = JsonLines::new(&self.table);
        while rows(&mut Respelt(&mut lines, time_as_text)) {
            if lines.text.len() >= PIECE_BYTES {
                file.write_all(lines.text.as_bytes())?;
                lines.text.clear();
            }
        }
        file.write_all(lines.text.as_bytes())
    }

    /// A next version that has all the file's lines.
    fn copy(&mut self, place: &Place) -> io::Result<File> {
        let spare = self.spare.take();
        let Some(mut present) = unless_missing(File::open(&place.path))? else {
            return place.begin();
        };
        let found = present.metadata()?;
        let mut next = match spare {
            Some((file, known)) if known == version(&found) => file,
            _ => place.begin()?,
        };
        present.seek(SeekFrom::Start(next.seek(SeekFrom::End(0))?))?;
        io::copy(&mut present, &mut next)?;
        let mut last = *b"\n";
        if has_content(&place.path)? {
            present.read_exact_at(&mut last, found.len().saturating_sub(1))?;
        }
        if last != *b"\n" {
            next.write_all(b"\n")?;
        }
        Ok(next)
    }

    /// The JSON that each line has for each of the table's columns.
    fn read(
        &self,
        path: &Path,
        mut each: impl FnMut(&[Option<&[u8]>]) -> ControlFlow<()>,
    ) -> io::Result<()> {
        for (index, line) in BufReader::new(File::open(path)?).split(b'\n').enumerate() {
            let (line, number) = (line?, index + 1);
            if line.trim_ascii().is_empty() {
                continue;
            }
            let members = self.members(&line).map_err(|_| {
                unsuitable(format_args!(
                    "line {number} is not a JSON object; mend or remove it"
                ))
            })?;
            if each(&members).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn members<'a>(&self, line: &'a [u8]) -> Result<Vec<Option<&'a [u8]>>, JiterError> {
        let mut members = vec![None; self.table.columns.len()];
        let mut parser = Jiter::new(line);
        let mut next = parser.next_object()?.map(|name| self.table.position(name));
        while let Some(position) = next {
            let start = parser.current_index();
            parser.next_skip()?;
            if let Some(at) = position {
                members[at] = Some(line[start..parser.current_index()].trim_ascii());
            }
            next = parser.next_key()?.map(|name| self.table.position(name));
        }
        parser.finish()?;
        Ok(members)
    }
}

fn value(kind: FieldType, json: &[u8]) -> Value {
    let text = || String::from_utf8_lossy(json).into_owned();
    match kind {
        _ if json == b"null" => Value::Null,
        FieldType::Json => Value::Json(text()),
        _ => match Json::parse(json).ok().as_ref().and_then(Json::as_str) {
            Some(string) => kind.restore(string.into()),
            None => kind.restore(Value::Text(text())),
        },
    }
}

impl Format for JsonLinesFile {
    fn check(&self, path: &Path) -> io::Result<()> {
        let mut missing = None;
        self.read(path, |members| {
            let mut columns = self.table.columns.iter().zip(members);
            let found = columns.find(|(column, json)| json.is_none() && !column.may_be_added());
            missing = found.map(|(column, _)| column);
            ControlFlow::Break(())
        })?;
        missing.map_or(Ok(()), |it| {
            Err(other_layout(it.name.as_str(), "is missing"))
        })
    }

    fn scan(&self, path: &Path, columns: &[usize], each: &mut EachRow<'_>) -> io::Result<()> {
        self.read(path, |members| {
            let cell = |at: &usize| {
                members[*at].map_or(Value::Null, |json| {
                    value(self.table.columns[*at].kind, json)
                })
            };
            each(columns.iter().map(cell).collect())
        })
    }

    fn append(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()> {
        let next = self.copy(place)?;
        self.write(&next, rows)?;
        let published = version(&next.metadata()?);
        self.spare = place
            .publish_and_recycle(&next)?
            .map(|file| (file, published));
        Ok(())
    }

    fn stage(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()> {
        let file = self.staged.take().map_or_else(|| place.begin(), Ok)?;
        self.write(&file, rows)?;
        self.staged.insert(file).sync_data()
    }

    fn publish_staged(&mut self, place: &Place) -> io::Result<()> {
        self.staged
            .take()
            .map_or(Ok(()), |file| place.publish(&file))
    }
}
