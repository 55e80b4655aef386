//! Hive's names for the folders of a partition.

use nats_sink_model::record::{ErrorType, Rejection};
use nats_sink_storage::table::fields::Value;
use percent_encoding::percent_encode_byte;

use super::{Term, Transform};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What file systems take in one name.
const LONGEST_NAME_BYTES: usize = 255;
/// Leaves room for a prefix and the file's name in the 1,024 bytes of an object's key.
const LONGEST_PATH_BYTES: usize = 700;

/// Ends in a slash. DuckDB takes a column's value from the path, so none is ever cut, and with
/// `folds_case` no two differ only in case.
pub(super) fn folder_of(
    terms: &[Term],
    values: &[Value],
    folds_case: bool,
) -> Result<String, Rejection> {
    let mut path = String::new();
    for (term, value) in terms.iter().zip(values) {
        let spelt = term.transform.spell(value);
        let spelt = spelt.map_or(NULL.into(), |text| encode(&text, folds_case));
        let name = format!("{}={spelt}", term.name());
        if name.len() > LONGEST_NAME_BYTES || path.len() + name.len() >= LONGEST_PATH_BYTES {
            let reason = format!(
                "partition_by {term}: the value is too long for a folder, which may have \
                 {LONGEST_NAME_BYTES} bytes once percent-encoded, and {LONGEST_PATH_BYTES} with \
                 those above it. Partition such a field by bucket(N, {})",
                term.column
            );
            return Err(Rejection::new(ErrorType::Validation, reason));
        }
        path.extend([&name, "/"]);
    }
    Ok(path)
}

/// The folders of the setting `partition`, for a count of days or of hours.
pub(super) fn folder_of_period(transform: Transform, period: &Value) -> String {
    let spelt = transform.spell(period).unwrap_or_default();
    match spelt.rsplit_once('-') {
        Some((date, hour)) if transform == Transform::Hour => format!("date={date}/hour={hour}/"),
        _ => format!("date={spelt}/"),
    }
}

/// For the log and for reports: `text` without the values in the names of folders, which come from payloads. A
/// file's own name is enough to find it.
pub(in crate::archive) fn without_values(text: &str) -> String {
    let is_of_value = |letter: char| letter.is_ascii_alphanumeric() || "-_.%".contains(letter);
    let mut pieces = text.split('=');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |shown, piece| {
        shown + "=*" + piece.trim_start_matches(is_of_value)
    })
}

fn encode(text: &str, folds_case: bool) -> String {
    // DuckDB reads both as null, unless they are spelt another way.
    let looks_null = text.eq_ignore_ascii_case(NULL) || text.eq_ignore_ascii_case("null");
    let mut encoded = String::with_capacity(text.len());
    for (at, byte) in text.bytes().enumerate() {
        let is_plain = match byte {
            _ if at == 0 && looks_null => false,
            b'A'..=b'Z' => !folds_case,
            // Windows and Azure drop a dot at the end of a name.
            b'.' => at + 1 < text.len(),
            _ => byte.is_ascii_alphanumeric() || b"-_".contains(&byte),
        };
        if is_plain {
            encoded.push(byte.into());
        } else {
            encoded.push_str(percent_encode_byte(byte));
        }
    }
    encoded
}
