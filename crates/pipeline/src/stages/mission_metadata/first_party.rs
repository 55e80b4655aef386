//! The four profiles that nats-sinks defines. Fields that a table does not list are free.

use nats_sink_model::json::Json;
use nats_sink_model::record::Timestamp;

use self::Kind::{
    Between, Boolean, Digest, LooseObject, NotNegative, Object, OneOf, SizeBytes, Text, TextList,
    Time, Uri,
};
use crate::values::is_longer_than;

/// The values of `profile` that select the profiles of nats-sinks.
pub mod profiles {
    pub const ARTIFACT_REFERENCE: &str = "nats-sinks.artifact-reference.v1";
    pub const DATA_QUALITY: &str = "nats-sinks.data-quality.v1";
    pub const TRACK_FIX: &str = "nats-sinks.geo-temporal-track-fix.v1";
    pub const OBJECT_RELATIONSHIP: &str = "nats-sinks.object-relationship.v1";
    pub const ALL: [&str; 4] = [
        ARTIFACT_REFERENCE,
        DATA_QUALITY,
        TRACK_FIX,
        OBJECT_RELATIONSHIP,
    ];
}

#[derive(Clone, Copy)]
enum Kind {
    /// Not blank, and at most this many characters.
    Text(usize),
    TextList,
    OneOf(&'static [&'static str]),
    /// At most this many characters.
    Time(usize),
    Uri,
    Digest,
    Boolean,
    SizeBytes,
    NotNegative,
    Between(f64, f64),
    Object(&'static [Field]),
    /// Anything, but an object must obey the table.
    LooseObject(&'static [Field]),
}

struct Field {
    name: &'static str,
    kind: Kind,
    is_required: bool,
}

const fn required(name: &'static str, kind: Kind) -> Field {
    Field {
        name,
        kind,
        is_required: true,
    }
}

const fn optional(name: &'static str, kind: Kind) -> Field {
    Field {
        is_required: false,
        ..required(name, kind)
    }
}

const NAME: Kind = Text(256);
const SCORE: Kind = Between(0.0, 1.0);
const TIME: Kind = Time(usize::MAX);
const MAX_URI_CHARACTERS: usize = 2048;
const MAX_ARTIFACT_BYTES: i64 = 10 << 40;

const ARTIFACT_REFERENCE: &[Field] = &[
    required("artifact_id", NAME),
    required("uri", Uri),
    required("media_type", Text(128)),
    required("sha256", Digest),
    optional("size_bytes", SizeBytes),
    optional("created_at", TIME),
    optional("source", NAME),
    optional("relationship", NAME),
    optional("retention_category", NAME),
    optional("classification", NAME),
    optional("labels", TextList),
    optional("encryption", Object(&[])),
];

const DATA_QUALITY: &[Field] = &[
    optional("accuracy", SCORE),
    optional("completeness", SCORE),
    optional("confidence", SCORE),
    optional("consistency", SCORE),
    optional("granularity", SCORE),
    optional("timeliness", SCORE),
    optional("uniqueness", SCORE),
    optional("validity", SCORE),
    optional("quality_source", NAME),
    optional("assessed_at", TIME),
];

const POSITION: &[Field] = &[
    optional("latitude", Between(-90.0, 90.0)),
    optional("longitude", Between(-180.0, 180.0)),
];
const POSITION_KINDS: &[&str] = &[
    "artifact_reference",
    "coordinates",
    "grid",
    "none",
    "redacted",
    "reference",
];
const PRECISIONS: &[&str] = &["full", "grid", "redacted", "reduced", "reference"];
const REDACTIONS: &[&str] = &["none", "reduced_precision", "reference_only", "withheld"];

const TRACK_FIX: &[Field] = &[
    required("track_id", NAME),
    required("source_system", NAME),
    required("event_time", Time(64)),
    optional("receive_time", TIME),
    optional("position_kind", OneOf(POSITION_KINDS)),
    optional("position_reference", LooseObject(POSITION)),
    optional("precision_category", OneOf(PRECISIONS)),
    optional("redaction_level", OneOf(REDACTIONS)),
    optional("speed", NotNegative),
    optional("heading", Between(0.0, 360.0)),
    optional("confidence", SCORE),
    optional("synthetic", Boolean),
    optional("data_quality", Object(DATA_QUALITY)),
];

const RELATIONSHIP_UPSERT: &str = "relationship_upsert";
const OPERATIONS: &[&str] = &[
    "delete",
    "quality_update",
    RELATIONSHIP_UPSERT,
    "tombstone",
    "upsert",
];

const OBJECT: &[Field] = &[
    required("object_id", NAME),
    required("object_type", NAME),
    required("object_operation", OneOf(OPERATIONS)),
    optional("object_version", NAME),
    optional("source_system", NAME),
    optional("owner", NAME),
    optional("correlation_id", NAME),
    optional("schema_profile", NAME),
    optional("schema_version", NAME),
    optional("event_time", TIME),
    optional("receive_time", TIME),
    optional("tombstone", Boolean),
    optional("data_quality", Object(DATA_QUALITY)),
];

const RELATIONSHIP: &[Field] = &[
    required("relationship_id", NAME),
    required("relationship_type", NAME),
    required("source_object_id", NAME),
    required("target_object_id", NAME),
];

/// Passes a document that names none of the four profiles.
pub fn check(document: &Json) -> Result<(), String> {
    let text = |key| document.get(key).and_then(Json::as_str);
    let Some(profile) = text("profile") else {
        return Ok(());
    };
    let tables: &[_] = match profile {
        profiles::ARTIFACT_REFERENCE => &[ARTIFACT_REFERENCE],
        profiles::DATA_QUALITY => &[DATA_QUALITY],
        profiles::TRACK_FIX => &[TRACK_FIX],
        profiles::OBJECT_RELATIONSHIP => match text("object_operation") {
            Some(RELATIONSHIP_UPSERT) => &[OBJECT, RELATIONSHIP],
            _ => &[OBJECT],
        },
        _ => &[],
    };
    tables
        .iter()
        .try_for_each(|table| check_fields(document, table))
        .map_err(|fault| format!("breaks the profile {profile}: {fault}"))
}

fn check_fields(object: &Json, table: &[Field]) -> Result<(), String> {
    for field in table {
        let Field { name, kind, .. } = field;
        match (object.get(name).unwrap_or(&Json::Null), kind) {
            (Json::Null, _) if field.is_required => return Err(format!("{name} is required")),
            (Json::Null, _) => {}
            (value @ Json::Object(_), Object(inner) | LooseObject(inner)) => {
                check_fields(value, inner).map_err(|fault| format!("{name}.{fault}"))?;
            }
            (value, _) if kind.admits(value) => {}
            _ => return Err(format!("{name} must be {}", kind.describe())),
        }
    }
    Ok(())
}

impl Kind {
    fn admits(self, value: &Json) -> bool {
        match (self, value) {
            (Text(most), Json::String(text)) => {
                !text.trim().is_empty() && !is_longer_than(text, most)
            }
            (TextList, Json::Array(items)) => {
                items.iter().all(|item| Text(usize::MAX).admits(item))
            }
            (OneOf(words), Json::String(text)) => words.contains(&text.as_str()),
            (Time(most), Json::String(text)) => !is_longer_than(text, most) && is_time(text),
            (Uri, Json::String(text)) => !is_longer_than(text, MAX_URI_CHARACTERS) && is_uri(text),
            (Digest, Json::String(text)) => {
                text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            (SizeBytes, Json::Number(number)) => number
                .as_i64()
                .is_some_and(|size| (0..=MAX_ARTIFACT_BYTES).contains(&size)),
            (NotNegative, Json::Number(number)) => number.as_f64() >= 0.0,
            (Between(least, most), Json::Number(number)) => {
                (least..=most).contains(&number.as_f64())
            }
            (Boolean, Json::Bool(_)) | (LooseObject(_), _) => true,
            _ => false,
        }
    }

    fn describe(self) -> String {
        match self {
            Text(most) => format!("text of 1 to {most} characters"),
            TextList => "a list of texts that are not blank".into(),
            OneOf(words) => format!("one of {}", words.join(", ")),
            Time(_) => "an ISO 8601 time".into(),
            Uri => format!(
                "a file or urn URI, or an artifact, https, oci or s3 URI with a location, \
                 of at most {MAX_URI_CHARACTERS} characters"
            ),
            Digest => "64 hex digits".into(),
            Boolean => "true or false".into(),
            SizeBytes => format!("a whole number from 0 to {MAX_ARTIFACT_BYTES}"),
            NotNegative => "a number of at least 0".into(),
            Between(least, most) => format!("a number from {least} to {most}"),
            Object(_) | LooseObject(_) => "an object".into(),
        }
    }
}

/// nats-sinks reads `Z` as `+00:00`, which lets it follow a bare date too.
fn is_time(text: &str) -> bool {
    Timestamp::parse(&text.replace('Z', "+00:00")).is_some()
}

fn is_uri(text: &str) -> bool {
    let Some((scheme, rest)) = text.trim_start_matches(' ').split_once(':') else {
        return false;
    };
    let after_slashes = rest.strip_prefix("//").unwrap_or_default();
    let location = after_slashes.split(['/', '?', '#']).next();
    let location = location.unwrap_or_default();
    let brackets_are_sound = match location.split_once('[') {
        Some((_, inside)) => inside.split_once(']').is_some_and(|(address, _)| {
            let (address, _zone) = address.split_once('%').unwrap_or((address, ""));
            address.parse::<std::net::Ipv6Addr>().is_ok()
        }),
        None => !location.contains(']'),
    };
    brackets_are_sound
        && match scheme.to_ascii_lowercase().as_str() {
            "file" | "urn" => true,
            "artifact" | "https" | "oci" | "s3" => !location.is_empty(),
            _ => false,
        }
}
