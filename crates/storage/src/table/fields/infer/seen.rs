//! The narrowest type that fits the values at one path.

use std::ops::Range;

use nats_sink_model::json::Json;

use crate::table::fields::{DeclaredType, Digits, FieldType, Unit};

/// The types that text is tried against, the narrowest first.
const OF_TEXT: [FieldType; 3] = [FieldType::Date, FieldType::Timestamp, FieldType::Uuid];
const OF_NUMBERS: [FieldType; 2] = [FieldType::Integer, FieldType::Float];
/// The years 2000 to 2099. In no two units do they have a number in common.
const LIKELY_EPOCH_MICROS: Range<i128> = 946_684_800_000_000..4_102_444_800_000_000;

/// The narrowest type that takes one valid JSON value. `None` for null, which fits any.
pub fn narrowest_type(json: &str) -> Option<DeclaredType> {
    let mut seen = Seen::default();
    seen.note_json(json);
    seen.declared_type()
}

/// The unit in which a JSON number would be a time of this century.
pub fn likely_time_unit(json: &str) -> Option<Unit> {
    likely_unit(&Digits::parse(json)?)
}

/// What has been seen at one path.
#[derive(Default)]
pub(super) struct Seen {
    /// The plain types that some value did not fit.
    ruled_out: Vec<FieldType>,
    has_text: bool,
    /// An empty string is null to most types, so it counts only if there is nothing else.
    has_empty_text: bool,
    has_number: bool,
    has_boolean: bool,
    /// It has held an object whose members are noted at paths of their own.
    pub has_object: bool,
    /// It has held a value that only the type `json` takes.
    needs_json: bool,
    /// What its lists have held, if it has had one.
    items: Option<Box<Seen>>,
    whole_digits: i64,
    decimals: i64,
    /// How many decimals the first number was written with, and whether another differed.
    written_decimals: Option<usize>,
    is_ragged: bool,
    /// The unit in which every number is a likely time.
    unit: Option<Unit>,
}

impl Seen {
    pub fn note_json(&mut self, json: &str) {
        match Json::parse(json.as_bytes()) {
            Ok(Json::Array(items)) => {
                let seen = self.items.get_or_insert_default();
                items.iter().for_each(|item| seen.note(item));
            }
            Ok(value) => self.note(&value),
            Err(_) => self.needs_json = true,
        }
    }

    fn note(&mut self, value: &Json) {
        match value {
            Json::Null => {}
            Json::Bool(_) => self.has_boolean = true,
            Json::Array(_) | Json::Object(_) => self.needs_json = true,
            Json::String(text) if text.is_empty() => self.has_empty_text = true,
            Json::String(text) => {
                self.has_text = true;
                self.try_kinds(&OF_TEXT, text);
            }
            Json::Number(number) => {
                self.note_number(number.as_str());
                self.try_kinds(&OF_NUMBERS, number.as_str());
            }
        }
    }

    fn try_kinds(&mut self, kinds: &[FieldType], text: &str) {
        for kind in kinds {
            let fits = || is_usual_form(*kind, text) && kind.read_text(text).is_ok();
            if !self.ruled_out.contains(kind) && !fits() {
                self.ruled_out.push(*kind);
            }
        }
    }

    fn note_number(&mut self, text: &str) {
        let written = text
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len());
        let first = *self.written_decimals.get_or_insert(written);
        self.is_ragged |= first != written || text.contains(['e', 'E']);
        let digits = Digits::parse(text);
        let unit = digits.as_ref().and_then(likely_unit);
        self.unit = unit.filter(|_| !self.has_number || unit == self.unit);
        self.has_number = true;
        let size = |of: fn(&Digits) -> i64| digits.as_ref().map_or(i64::from(u8::MAX), of);
        self.whole_digits = self.whole_digits.max(size(Digits::whole_digits));
        self.decimals = self.decimals.max(size(Digits::decimals));
    }

    /// The unit in which all values could be times. Their size alone does not show that they are.
    pub fn unit(&self) -> Option<Unit> {
        let has_others = self.has_text || self.has_boolean || self.has_object || self.needs_json;
        self.unit.filter(|_| !has_others && self.items.is_none())
    }

    pub fn declared_type(&self) -> Option<DeclaredType> {
        let Some(items) = &self.items else {
            return self.kind().map(DeclaredType::from);
        };
        let has_others = self.has_scalar() || self.has_object || self.needs_json;
        let kind = items
            .kind()
            .filter(|it| *it != FieldType::Json && !has_others);
        Some(kind.map_or(FieldType::Json.into(), DeclaredType::list_of))
    }

    fn has_scalar(&self) -> bool {
        self.has_text || self.has_number || self.has_boolean
    }

    fn kind(&self) -> Option<FieldType> {
        let fits = |kind: &FieldType| !self.ruled_out.contains(kind);
        Some(match (self.has_text, self.has_number, self.has_boolean) {
            _ if self.needs_json => FieldType::Json,
            (false, false, false) if !self.has_empty_text => return None,
            _ if self.has_object => FieldType::Json,
            (true, false, false) => OF_TEXT.into_iter().find(fits).unwrap_or(FieldType::Text),
            (false, true, false) => self.number_kind(),
            (false, false, true) => FieldType::Boolean,
            _ => FieldType::Text,
        })
    }

    /// Numbers that are always written with the same two or more decimals are amounts.
    fn number_kind(&self) -> FieldType {
        let fits = |kind| !self.ruled_out.contains(&kind);
        let fixed = self.written_decimals.filter(|_| !self.is_ragged);
        let scale = fixed.map_or(self.decimals, |written| written as i64);
        let precision = [18, FieldType::MAX_PRECISION]
            .into_iter()
            .find(|precision| self.whole_digits + scale <= i64::from(*precision));
        let decimal = precision.map(|precision| FieldType::Decimal {
            precision,
            scale: scale as u8,
        });
        match (fixed, decimal) {
            (Some(0), _) if fits(FieldType::Integer) => FieldType::Integer,
            (Some(0 | 2..=4), Some(decimal)) => decimal,
            _ if fits(FieldType::Float) => FieldType::Float,
            _ => decimal.unwrap_or(FieldType::Text),
        }
    }
}

/// The types also take forms such as 20260131 and 32 hex digits, which are more likely ids and
/// hashes, and a date takes a midnight, which is more likely one of many times.
fn is_usual_form(kind: FieldType, text: &str) -> bool {
    let starts_with_year = text.get(4..5) == Some("-");
    match kind {
        FieldType::Date => starts_with_year && text.len() == "2026-01-31".len(),
        FieldType::Timestamp => starts_with_year,
        FieldType::Uuid => text.len() == uuid::fmt::Hyphenated::LENGTH,
        _ => true,
    }
}

fn likely_unit(count: &Digits) -> Option<Unit> {
    let is_likely = |unit: &Unit| {
        let micros = count.floor(unit.exponent());
        micros.is_some_and(|micros| LIKELY_EPOCH_MICROS.contains(&micros))
    };
    let units = [Unit::Seconds, Unit::Millis, Unit::Micros, Unit::Nanos];
    units.into_iter().find(is_likely)
}
