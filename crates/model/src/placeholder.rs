//! What Debezium writes for a large value that an update has not changed, and that its database
//! therefore left out.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};

const TEXT: &str = "__debezium_unavailable_value";
/// The UUID of version 3 that the MD5 of [`TEXT`] gives.
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// As JSON, for columns of text, bytes, `hstore` in both its modes, and each kind of array.
static FORMS: LazyLock<[String; 8]> = LazyLock::new(|| {
    let bytes = BASE64_STANDARD.encode(TEXT);
    [
        format!(r#""{TEXT}""#),
        format!(r#""{bytes}""#),
        format!(r#""{{\"{TEXT}\":\"{TEXT}\"}}""#),
        format!(r#"{{"{TEXT}":"{TEXT}"}}"#),
        format!(r#"["{TEXT}"]"#),
        format!(r#"["{bytes}"]"#),
        format!(r#"["{UUID}"]"#),
        format!("{:?}", TEXT.as_bytes()).replace(' ', ""),
    ]
});

/// Whether this JSON value is the placeholder, in any of its forms.
pub fn is_placeholder(json: &[u8]) -> bool {
    let is_string = json.starts_with(b"\"");
    let tokens = || {
        json.iter()
            .copied()
            .filter(|it| is_string || !it.is_ascii_whitespace())
    };
    json.len() > TEXT.len() && FORMS.iter().any(|form| tokens().eq(form.bytes()))
}
