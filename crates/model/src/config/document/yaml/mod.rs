//! Settings in YAML.

mod read;
mod slips;
mod write;

use std::path::Path;

pub(super) use read::parse;
pub use write::to_yaml;

pub fn is_yaml_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// True for text that YAML 1.1 or 1.2 reads as a boolean or a number when it has no quotes.
pub(crate) fn may_be_taken_for_a_type(text: &str) -> bool {
    const WORDS: [&str; 8] = ["true", "false", "yes", "no", "on", "off", ".inf", ".nan"];
    let lower = text.to_ascii_lowercase();
    let unsigned = lower.trim_start_matches(['+', '-']);
    let digits = unsigned.replace('_', "");
    let is_in_base = |(prefix, base): (&str, u32)| {
        let rest = digits.strip_prefix(prefix).unwrap_or_default();
        !rest.is_empty() && rest.chars().all(|digit| digit.is_digit(base))
    };
    let starts_as_number =
        unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    WORDS.contains(&unsigned)
        || (starts_as_number && digits.parse::<f64>().is_ok())
        || [("0x", 16), ("0o", 8), ("0b", 2)]
            .into_iter()
            .any(is_in_base)
}
