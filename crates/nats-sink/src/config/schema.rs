//! The JSON Schema of the whole config.

use nats_sink_model::config::{OneOrMany, SectionSchema, Setting, schema_of_type};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_pipeline::stages::routing::RoutingConfig;
use nats_sink_sinks::REGISTRY;

use super::destinations::MOST_NAMED_SINKS;
use super::layout::INLINE_ROUTING;
use super::sink_section::FANOUT;
use super::{Config, EXTENDS_KEY, SCHEMA_KEY, optional};

impl Config {
    /// Describes a config as it is best written. Rules between fields, and the looser spellings
    /// that we also read, are beyond it.
    pub fn schema() -> Json {
        let mut sections = SectionSchema::default();
        Self::add_section_schemas(&mut sections);
        sections.field::<RoutingConfig>("routing", &[], optional());
        let root = sections.finish(&["The config of nats-sink."]);
        let sink = one_of_types(type_names().chain([FANOUT])).with(
            "description",
            "Where records are stored. Its `type` decides its other keys.",
        );
        let properties = root
            .get("properties")
            .cloned()
            .unwrap_or_default()
            .with("sinks", named_sinks())
            .with("sink", sink)
            .with(EXTENDS_KEY, extends())
            .with(
                SCHEMA_KEY,
                schema_of_type("string").with("description", "For editors."),
            );
        let sinks = REGISTRY.iter().map(|spec| (spec.name, (spec.schema)()));
        root.with("properties", properties)
            .with("required", Json::array(["nats", "sink"]))
            .with(
                "definitions",
                Json::object(sinks.chain([(FANOUT, fanout())])),
            )
            .with(SCHEMA_KEY, "http://json-schema.org/draft-07/schema#")
    }

    /// The same for one file as it is written, which may hold references, and leave any setting
    /// to a file that it extends or that extends it.
    pub fn file_schema() -> Json {
        let mut schema = Self::schema();
        loosen(&mut schema, true);
        schema
    }
}

/// Objects merge among files, except inside a list.
fn loosen(schema: &mut Json, merges: bool) {
    let Json::Object(keywords) = schema else {
        return;
    };
    if merges {
        keywords.shift_remove("required");
    }
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties" | "definitions", Json::Object(members)) => {
                members.values_mut().for_each(|it| loosen(it, merges));
            }
            ("anyOf", Json::Array(forms)) => forms.iter_mut().for_each(|it| loosen(it, merges)),
            ("additionalProperties", member) => loosen(member, merges),
            ("items", item) => loosen(item, false),
            _ => {}
        }
    }
    let kind = keywords.get("type").and_then(Json::as_str);
    if matches!(kind, Some("boolean" | "integer" | "number")) || keywords.contains_key("enum") {
        let taken = ["type", "enum"].map(|keyword| keywords.shift_remove_entry(keyword));
        let literal = Json::object(taken.into_iter().flatten());
        let reference = schema_of_type("string").with("pattern", r"\$\{");
        keywords.insert("anyOf".into(), Json::array([literal, reference]));
    }
}

/// The forms that a value may take: the schema itself, and all that its `anyOf` offers.
pub(super) fn alternatives(schema: &Json) -> Vec<&Json> {
    let offered = schema
        .get("anyOf")
        .and_then(Json::as_array)
        .unwrap_or_default();
    [schema]
        .into_iter()
        .chain(offered.iter().flat_map(alternatives))
        .collect()
}

fn extends() -> Json {
    let description = "A file, or a list of files, whose settings this config \
                       [builds on](config-files.md#sharing-settings-with-extends).";
    OneOrMany::<String>::schema().with("description", description)
}

fn type_names() -> impl Iterator<Item = &'static str> {
    REGISTRY.iter().map(|spec| spec.name)
}

fn with_type(allowed: Json) -> Json {
    let properties = json_object! { "type": json_object! { "enum": allowed } };
    schema_of_type("object")
        .with("properties", properties)
        .with("required", Json::array(["type"]))
}

/// `if` and `then`, not `oneOf`, so that an editor reports only the faults of the chosen type.
fn one_of_types(names: impl Iterator<Item = &'static str>) -> Json {
    let names: Vec<_> = names.collect();
    let branch = |name: &&str| {
        json_object! {
            "if": with_type(Json::array([*name])),
            "then": json_object! { "$ref": format!("#/definitions/{name}") },
        }
    };
    with_type(Json::array(names.clone())).with("allOf", Json::array(names.iter().map(branch)))
}

fn named_sinks() -> Json {
    let description = "Sinks by name, for fan-out and for `test-sink`. Each is written like `sink`. \
                       A name is a letter, then up to 127 letters, digits or any of `._:-`.";
    schema_of_type("object")
        .with("description", description)
        .with("maxProperties", MOST_NAMED_SINKS)
        .with("additionalProperties", one_of_types(type_names()))
}

fn fanout() -> Json {
    let routing = RoutingConfig::schema();
    let short_for = |key: &str| format!("Stands in for `{key}`.");
    let inline = INLINE_ROUTING.into_iter().filter_map(|(inline, key)| {
        let schema = routing.get("properties")?.get(key)?.clone();
        Some((
            inline,
            schema.with("description", short_for(&format!("routing.{key}"))),
        ))
    });
    let own = [
        ("type", schema_of_type("string")),
        (
            "sinks",
            named_sinks().with("description", short_for("sinks")),
        ),
    ];
    let description = "Sends each message to the named sinks that `routing` chooses. The sinks and \
                       the routes may be written here instead of at the top level, but not in both.";
    schema_of_type("object")
        .with("description", description)
        .with("properties", Json::object(own.into_iter().chain(inline)))
        .with("additionalProperties", false)
}
