//! Whose fault an error of ClickHouse is.

use clickhouse::error::Error;
use nats_sink_storage::sql::{DbError, Fault};

const TOO_MANY_PARTS: u32 = 252;
const ID_IS_TAKEN: u32 = 216;
const LONGEST_QUOTE_CHARS: usize = 400;

/// Whether a statement has values of messages in it, which the server's text may then quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holds {
    Values,
    NoValues,
}

/// The number in `Code: 60. DB::Exception: ...`.
fn code_of(error: &Error) -> Option<(u32, &str)> {
    let Error::BadResponse(text) = error else {
        return None;
    };
    let rest = text.split_once("Code: ")?.1;
    let digits = rest.split(|it: char| !it.is_ascii_digit()).next()?;
    Some((digits.parse().ok()?, text))
}

/// The name that ends the text, as in `... (UNKNOWN_TABLE) (version 26.11.1)`.
fn name_in(text: &str) -> Option<&str> {
    let text = text.rsplit_once(" (version ").map_or(text, |it| it.0);
    let name = text.trim_end().strip_suffix(')')?.rsplit_once('(')?.1;
    let is_name = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    name.bytes().all(is_name).then_some(name)
}

pub(super) fn is_id_taken(error: &Error) -> bool {
    code_of(error).is_some_and(|(code, _)| code == ID_IS_TAKEN)
}

/// The fault, and whether the server's text is sure to quote no value.
fn meaning(code: u32, text: &str) -> (Fault, bool) {
    match code {
        // A smaller batch spans fewer partitions.
        TOO_MANY_PARTS if text.contains("Too many partitions") => (Fault::Suspect, true),
        // The login, a right, a setting or the database.
        81 | 115 | 164 | 192..=195 | 291 | 452 | 497 | 516 => (Fault::Misconfigured, true),
        // The table, a column or a function.
        16 | 46 | 47 | 60 | 62 => (Fault::Misconfigured, false),
        // Load, quotas, the disk, replicas and the quorum.
        201 | 202 | 242 | 243 | TOO_MANY_PARTS | 285 | 286 | 289 | 319 => {
            (Fault::Unavailable, true)
        }
        // A constraint, or an expression of a default or a view, could not take some value.
        6 | 26 | 27 | 36 | 38 | 41 | 53 | 69 | 70 | 72 | 117 | 131 | 153 | 190 | 321 | 349
        | 376 | 395 | 407 | 441 | 467 | 469 | 675 | 676 | 691 => (Fault::Suspect, false),
        _ => (Fault::Unavailable, false),
    }
}

fn advice(code: u32) -> &'static str {
    match code {
        46 => "; the server may be too old for the sink",
        60 => "; a table is missing",
        164 | 452 => "; let the account's profile take the settings that the sink needs",
        469 => "; a constraint of the table refuses a row",
        _ => "",
    }
}

pub(super) fn judge(error: &Error, holds: Holds) -> DbError {
    let Some((code, text)) = code_of(error) else {
        return DbError::unavailable(without_code(error));
    };
    let ((fault, is_safe), advice) = (meaning(code, text), advice(code));
    if is_safe || holds == Holds::NoValues {
        let line = text.lines().next().unwrap_or_default();
        let reason = format_args!("ClickHouse answered: {line:.LONGEST_QUOTE_CHARS$}{advice}");
        return DbError::new(fault, reason);
    }
    let name = name_in(text).map(|name| format!(" ({name})"));
    let name = name.unwrap_or_default();
    DbError::new(
        fault,
        format_args!("ClickHouse answered with the code {code}{name}{advice}"),
    )
}

fn without_code(error: &Error) -> String {
    let Error::BadResponse(text) = error else {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
        return causes.last().map(ToString::to_string).unwrap_or_default();
    };
    if text.contains("is for clickhouse-client program") {
        return "that is the port of the native protocol; the sink needs that of HTTP".into();
    }
    // A proxy's page may repeat the request.
    "the answer is an error, and not one of ClickHouse, as when a proxy cannot reach it".into()
}

/// The name of the materialized view whose failure this is.
pub(super) fn failed_view(error: &Error) -> Option<&str> {
    // The server adds this last, after any value that it quotes.
    let rest = code_of(error)?.1.rsplit_once("while pushing to view ")?.1;
    Some(rest.split_whitespace().next()?.trim_end_matches(['.', ':']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(text: &str) -> DbError {
        judge(&Error::BadResponse(text.into()), Holds::Values)
    }

    #[test]
    fn no_value_of_a_message_is_quoted() {
        for (text, fault, shown) in [
            (
                "Code: 469. DB::Exception: Column values: a = 'secret'. (VIOLATED_CONSTRAINT) \
                 (version 26.11.1.1 (official build))",
                Fault::Suspect,
                "469 (VIOLATED_CONSTRAINT)",
            ),
            (
                "Code: 60, e.displayText() = in scope ('secret')",
                Fault::Misconfigured,
                "code 60;",
            ),
            (
                "Code: 9999. secret (secret)",
                Fault::Unavailable,
                "code 9999",
            ),
            ("<html>secret</html>", Fault::Unavailable, "proxy"),
        ] {
            let error = judged(text);
            let reason = error.to_string();
            assert_eq!(error.fault, fault, "{text}");
            assert!(
                reason.contains(shown) && !reason.contains("secret"),
                "{reason}"
            );
        }
    }

    #[test]
    fn too_many_parts_wait_and_too_many_partitions_divide_the_batch() {
        assert_eq!(
            judged("Code: 252. Too many parts (3000)").fault,
            Fault::Unavailable
        );
        assert_eq!(
            judged("Code: 252. Too many partitions for").fault,
            Fault::Suspect
        );
        assert_eq!(
            judged("Code: 242. Table is in readonly mode").fault,
            Fault::Unavailable
        );
    }
}
