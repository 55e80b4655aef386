//! Names the slips that people really make in YAML, in place of a parser's view of them.

use saphyr_parser::ScanError;

use super::read::position;
use crate::config::Position;

pub(super) const BLOCK_MARK: &str =
    "`>` and `|` begin a block of text on the lines below; put the value in quotes, as in \">\"";
pub(super) const KEY_IS_NO_TEXT: &str =
    "a key must be text; put a value that holds `{` or `[` in quotes, as in \"${NAME}\"";
const SPECIAL_SPACE: &str =
    "there is a no-break or other special space here; replace it, or put the value in quotes";

fn is_special_space(character: char) -> bool {
    (character.is_whitespace() && !character.is_ascii())
        || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// What YAML takes as part of a text without quotes, though it is hardly ever meant so.
pub(super) fn in_plain_text(text: &str, spans_lines: bool) -> Option<&'static str> {
    if text.contains(is_special_space) {
        Some(SPECIAL_SPACE)
    } else if text.starts_with(['“', '”', '„', '‘', '’', '«']) {
        Some("use straight quotes (\" or ')")
    } else if text.ends_with(',') {
        Some("YAML has no comma after a value; remove it, or put the value in quotes")
    } else if spans_lines && text.contains(" - ") {
        Some("a `-` below continues this value; indent the items of a list alike")
    } else {
        None
    }
}

pub(super) fn explain(text: &str, error: &ScanError) -> (Position, String) {
    let (at, info) = (position(*error.marker()), error.info());
    let says = |words: &str| info.contains(words);
    // The parser may blame these two on the line above or below.
    let reach = if says("a tab") {
        usize::MAX
    } else {
        at.line + 1
    };
    let nearby = text
        .lines()
        .enumerate()
        .take(reach)
        .skip(at.line.saturating_sub(2));
    for (index, line) in nearby {
        let start = Position {
            line: index + 1,
            column: 1,
        };
        if line.trim_start_matches(' ').starts_with('\t') {
            return (start, "indent with spaces, not with tabs".into());
        } else if line.contains(is_special_space) {
            return (start, SPECIAL_SPACE.into());
        }
    }
    let line = text.lines().nth(at.line - 1).unwrap_or_default();
    let advice = if text.trim_start().starts_with("```") {
        "remove the Markdown fence around the YAML"
    } else if says("anchor") {
        "`*` begins an alias, which needs an anchor above it; put a subject in quotes, as in \"*.new\""
    } else if says("block scalar") && !says("indent") {
        BLOCK_MARK
    } else if says("flow") && line.contains("${") {
        "inside [ ] or { }, put a value with ${NAME} in quotes"
    } else if says("escape") || says("hexadecimal") {
        "a backslash in double quotes must be doubled (\\\\); single quotes take it as it is"
    } else if says("unexpected character") {
        "a value that starts with @, % or ` needs quotes"
    } else if says("mapping values are not allowed") {
        "this `:` cannot stand here; check the indentation, and put a value that holds `: ` in quotes"
    } else if says("simple key") {
        "a key needs a colon and a space after it; check this line and the one above"
    } else if says("did not find expected key") {
        "a key must come here; indent the keys of one section alike"
    } else {
        return (at, format!("this is not valid YAML: {info}"));
    };
    (at, advice.to_owned())
}
