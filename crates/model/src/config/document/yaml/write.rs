//! Writes settings as YAML that people go on to edit.

use crate::json::Json;

/// `comments` has the line that goes above a setting, by its dotted keys.
pub fn to_yaml(settings: &Json, comments: &[(&str, &str)]) -> String {
    let mut lines = Vec::new();
    add_members(settings, "", 0, comments, &mut lines);
    if lines.is_empty() {
        return inline(settings);
    }
    lines.join("\n")
}

fn add_members(
    object: &Json,
    parent: &str,
    depth: usize,
    comments: &[(&str, &str)],
    lines: &mut Vec<String>,
) {
    let indent = "  ".repeat(depth);
    for (key, value) in object.as_object().into_iter().flatten() {
        let path = format!("{parent}{key}");
        if depth == 0 && !lines.is_empty() {
            lines.push(String::new());
        }
        let comment = comments.iter().find(|(commented, _)| *commented == path);
        lines.extend(comment.map(|(_, comment)| format!("{indent}# {comment}")));
        let key = spelt(key);
        match value {
            Json::Object(members) if !members.is_empty() => {
                lines.push(format!("{indent}{key}:"));
                add_members(value, &format!("{path}."), depth + 1, comments, lines);
            }
            Json::Array(items) if !items.is_empty() => {
                lines.push(format!("{indent}{key}:"));
                lines.extend(
                    items
                        .iter()
                        .map(|item| format!("{indent}  - {}", inline(item))),
                );
            }
            _ => lines.push(format!("{indent}{key}: {}", inline(value))),
        }
    }
}

fn inline(value: &Json) -> String {
    match value {
        Json::String(text) => spelt(text),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Json::Object(members) => {
            let members = members
                .iter()
                .map(|(key, it)| format!("{}: {}", spelt(key), inline(it)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// With quotes, unless every reader of YAML takes it for text without them.
fn spelt(text: &str) -> String {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "_-./".contains(letter);
    if text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.replace("://", "/").chars().all(is_safe)
        && !text.eq_ignore_ascii_case("null")
        && !super::may_be_taken_for_a_type(text)
    {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            ' '..='~' => quoted.push(letter),
            _ if letter.is_alphanumeric() => quoted.push(letter),
            _ => quoted.push_str(&format!("\\U{:08X}", u32::from(letter))),
        }
    }
    quoted + "\""
}
