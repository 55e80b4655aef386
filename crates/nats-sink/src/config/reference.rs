//! The reference page of the docs, made from the schema.

use nats_sink_model::json::{Json, Object};

use super::overrides::OVERRIDES;
use super::schema::alternatives;
use super::sink_section::FANOUT;
use super::{Config, SCHEMA_KEY};

const HEAD: &str = include_str!("reference.md");

/// The text of `docs/configuration.md`.
pub fn reference_page() -> String {
    let schema = Config::schema();
    let mut page = format!("{HEAD}\n| Variable | Setting |\n|---|---|\n");
    for (variable, setting) in OVERRIDES {
        page += &format!("| `{variable}` | `{setting}` |\n");
    }
    let sections = members(&schema, "properties").filter(|(name, _)| *name != SCHEMA_KEY);
    page += "\n## Sections\n";
    for (name, section) in sections {
        page += &chapter(name, section, true);
    }
    page += "\n## Sink types\n";
    for (name, sink) in members(&schema, "definitions") {
        // The parts of a fan-out sink have chapters of their own.
        page += &chapter(name, sink, name != FANOUT);
    }
    page
}

fn members<'a>(schema: &'a Json, keyword: &str) -> impl Iterator<Item = (&'a String, &'a Json)> {
    let members: Option<&Object> = schema.get(keyword).and_then(Json::as_object);
    members.into_iter().flatten()
}

fn description(schema: &Json) -> &str {
    let mut forms = alternatives(schema).into_iter();
    forms
        .find_map(|form| form.get("description")?.as_str())
        .unwrap_or_default()
}

fn chapter(name: &str, schema: &Json, with_parts: bool) -> String {
    let mut rows = String::new();
    add_rows("", schema, with_parts, &mut rows);
    let heading = format!("\n### `{name}`\n\n{}\n", description(schema));
    if rows.is_empty() {
        return heading;
    }
    format!("{heading}\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n{rows}")
}

/// One row for each field of the objects that `schema` allows, under keys such as `rules[].subject`.
fn add_rows(path: &str, schema: &Json, with_parts: bool, rows: &mut String) {
    let forms = alternatives(schema);
    // Where one item may stand for a list, the list is described.
    if let Some(item) = forms.iter().find_map(|form| form.get("items")) {
        return add_rows(&format!("{path}[]"), item, with_parts, rows);
    }
    for form in forms {
        if let Some(each @ Json::Object(_)) = form.get("additionalProperties") {
            add_rows(&format!("{path}.*"), each, with_parts, rows);
        }
        let required = form
            .get("required")
            .and_then(Json::as_array)
            .unwrap_or_default();
        for (name, field) in members(form, "properties") {
            let key = format!("{path}.{name}");
            let key = key.trim_start_matches('.');
            if key == "type" || key == "*.type" {
                continue;
            }
            let default = match field.get("default") {
                _ if required.contains(&name.as_str().into()) => "required".to_owned(),
                Some(default) => format!("`{default}`"),
                None => String::new(),
            };
            let cells = [
                &format!("`{key}`"),
                &value_text(field),
                &default,
                description(field),
            ];
            *rows += &format!(
                "| {} |\n",
                cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
            );
            if with_parts {
                add_rows(key, field, true, rows);
            }
        }
    }
}

fn value_text(schema: &Json) -> String {
    let texts: Vec<_> = alternatives(schema)
        .into_iter()
        .filter_map(form_text)
        .collect();
    // Free-form JSON has no type, so an optional one shows only its null.
    if texts.iter().all(|text| text == "null") {
        "any JSON".to_owned()
    } else {
        texts.join(" or ")
    }
}

fn form_text(form: &Json) -> Option<String> {
    if let Some(words) = form.get("enum").and_then(Json::as_array) {
        let words: Vec<_> = words.iter().map(|word| format!("`{word}`")).collect();
        return Some(words.join(", "));
    }
    let kind = match form.get("type")?.as_str()? {
        "string" if form.get("writeOnly").is_some() => "secret text",
        "string" => "text",
        "array" => "list",
        other => other,
    };
    let mut text = kind.to_owned();
    let bounds = [
        ("minimum", "from"),
        ("exclusiveMinimum", "above"),
        ("maximum", "up to"),
        ("maxItems", "of up to"),
    ];
    for (keyword, words) in bounds {
        if let Some(bound) = form.get(keyword) {
            text += &format!(" {words} {bound}");
        }
    }
    let inner = form.get("items").or(form.get("additionalProperties"));
    if let Some(inner @ Json::Object(_)) = inner {
        text += &format!(" (each {})", value_text(inner));
    }
    Some(text)
}
