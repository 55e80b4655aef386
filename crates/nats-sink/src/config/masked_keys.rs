//! The rules between a mask and a table: messages that differ must not come to share a row, and a
//! mask must not miss the field that it was meant for.

use nats_sink_model::config::Reader;
use nats_sink_pipeline::stages::TransformConfig;
use nats_sink_storage::changes::ChangeFormat;
use nats_sink_storage::sql::{EventTable, KeySource};
use nats_sink_storage::table::fields::{FieldSource, JsonPath, Step};
use nats_sink_transform::mask::{Child, MaskRule, Method};

use super::Destinations;

/// Refuses each rule that removes or redacts a value from which some sink makes its key.
pub(super) fn check(transform: &TransformConfig, sinks: &Destinations, reader: &mut Reader) {
    let (mut keys, mut all_tables) = (Vec::new(), Vec::new());
    for sink in sinks.active() {
        let Some(tables) = sink.config.sql().map(|target| target.tables()) else {
            continue;
        };
        let paths = tables.all().iter().flat_map(key_paths);
        all_tables.extend(tables.all());
        keys.extend(paths.map(|(setting, path)| (sink.name, setting, path)));
    }
    reader.at("transform", |reader| {
        reader.check_each("mask", transform.mask.iter(), |rule, reader| {
            if let Some((sink, setting, path)) = keys.iter().find(|key| erases(rule, &key.2)) {
                let message = format!(
                    "leaves nothing of {path}, from which sink {sink} makes its {setting}, so \
                     different messages would share a row. Mask that very value with \"hash\", \
                     or choose another key"
                );
                reader.fault("path", message);
            }
            if let Some(field) = all_tables.iter().find_map(|it| missed_field(rule, it)) {
                let message = format!(
                    "would not mask {field} in every event, because a mask's $ is Debezium's whole \
                     message, where the row lies under before, after or payload. Begin the path \
                     with $.. to mask every copy"
                );
                reader.fault("path", message);
            }
        });
    });
}

/// The places in the payload that a table's key is read from, each with the setting that says so.
fn key_paths(table: &EventTable) -> Vec<(&'static str, JsonPath)> {
    match &table.key_source {
        KeySource::PayloadField(dotted) => {
            let steps = dotted.split('.').map(|key| Step::Key(key.to_owned()));
            vec![("idempotency.payload_field", JsonPath(steps.collect()))]
        }
        KeySource::Fields => {
            let sources = table.fields.key().flat_map(|it| it.from.iter());
            let paths = sources.flat_map(|source| table.reading.places_of(source));
            paths.map(|path| ("upsert_key", path)).collect()
        }
        _ => Vec::new(),
    }
}

/// A field that the rule is meant for, and does not mask in each place where an event has its row.
fn missed_field(rule: &MaskRule, table: &EventTable) -> Option<String> {
    if table.reading.changes != ChangeFormat::Debezium || rule.path.starts_at_any_depth() {
        return None;
    }
    let rule = MaskRule {
        with: Method::Remove,
        ..rule.clone()
    };
    let is_missed = |source: &FieldSource| match source {
        FieldSource::Payload(path) if !path.0.is_empty() => {
            let places = table.reading.places_of(source);
            let masked = places.iter().filter(|it| erases(&rule, it)).count();
            masked < places.len() && (masked > 0 || erases(&rule, path))
        }
        _ => false,
    };
    let listed = table.fields.iter().find(|it| it.from.iter().any(is_missed));
    let name = listed.map(|field| format!("the field {}", field.name));
    name.or_else(|| table.fields.auto().map(|_| "a column of \"auto\"".into()))
}

fn erases(rule: &MaskRule, path: &JsonPath) -> bool {
    let children = path.0.iter().map(|step| match step {
        Step::Key(key) => Child::Key(key),
        Step::Index(index) => Child::Index(*index),
    });
    rule.erases(&children.collect::<Vec<_>>())
}
