//! The rule between `encryption` and typed fields: no value leaves an encrypted payload unasked.

use nats_sink_model::config::Reader;
use nats_sink_model::encryption::{EncryptionConfig, EncryptionRule};
use nats_sink_model::record::SubjectPattern;

use super::reach::may_reach;
use super::{Destination, Destinations};

/// Refuses a key that would read an encrypted payload, and such a field unless it says `in_clear`.
pub(super) fn check(
    encryption: &EncryptionConfig,
    consumed: &[SubjectPattern],
    sinks: &Destinations,
    reader: &mut Reader,
) {
    let encrypted = encrypted_subjects(encryption, consumed);
    for sink in sinks.active() {
        let may_get = |subjects| !sink.is_named || may_reach(&sinks.routing, subjects, sink.name);
        let mut reaching = encrypted.iter().filter(|subjects| may_get(subjects));
        let tables = sink.config.sql().map(|target| target.tables());
        let keyed = reaching.find_map(|it| Some((it, tables?.payload_key_for(it)?)));
        if let Some((subjects, path)) = keyed {
            let message = format!(
                "encrypts the payloads of {subjects}, from which sink {} reads {path}, its \
                 idempotency.payload_field. Choose another strategy, or an upsert_key whose field \
                 says \"in_clear\": true",
                sink.name
            );
            reader.fault("encryption", message);
        }
        let mut reaching = encrypted.iter().filter(|subjects| may_get(subjects));
        if let Some(subjects) = reaching.find(|subjects| has_hidden_auto(sink, subjects)) {
            let message = format!(
                "encrypts the payloads of {subjects}, which \"auto\" in the fields of sink {} \
                 reads. Remove it, or write {{\"auto\": {{\"in_clear\": true}}}} to store every \
                 value unencrypted",
                sink.name
            );
            reader.fault("encryption", message);
        }
        let reaching = encrypted.iter().filter(|subjects| may_get(subjects));
        let mut hidden = reaching.map(|subjects| (subjects, hidden_fields(sink, subjects)));
        if let Some((subjects, names)) = hidden.find(|(_, names)| !names.is_empty()) {
            let message = format!(
                "encrypts the payloads of {subjects}, which these fields of sink {} read: {}. \
                 Remove them, or give each \"in_clear\": true to store its value unencrypted",
                sink.name,
                names.join(", ")
            );
            reader.fault("encryption", message);
        }
    }
}

fn has_hidden_auto(sink: Destination<'_>, subjects: &SubjectPattern) -> bool {
    let tables = sink
        .config
        .sql()
        .map(|target| target.tables().reached_by(subjects));
    let mut autos = tables
        .into_iter()
        .flatten()
        .filter_map(|it| it.fields.auto())
        .chain(sink.config.facts().auto);
    autos.any(|auto| !auto.in_clear)
}

/// The names of the fields that read the payloads of these subjects, and do not say `in_clear`.
fn hidden_fields<'a>(sink: Destination<'a>, subjects: &SubjectPattern) -> Vec<&'a str> {
    let lists = match sink.config.sql() {
        Some(target) => {
            let tables = target.tables().reached_by(subjects);
            tables.into_iter().map(|it| it.fields.listed()).collect()
        }
        None => vec![sink.fields()],
    };
    let mut names = Vec::new();
    for field in lists.into_iter().flatten() {
        if field.reads_payload() && !field.in_clear && !names.contains(&field.name.as_str()) {
            names.push(field.name.as_str());
        }
    }
    names
}

/// Patterns that cover each consumed subject that is encrypted.
fn encrypted_subjects(
    encryption: &EncryptionConfig,
    consumed: &[SubjectPattern],
) -> Vec<SubjectPattern> {
    let is_taken = |earlier: &[EncryptionRule], subjects: &SubjectPattern| {
        earlier.iter().any(|rule| rule.subject.covers(subjects))
    };
    let (rules, mut encrypted) = (&encryption.rules, Vec::new());
    for filter in consumed {
        for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.enabled) {
            let subjects = filter.intersection(&rule.subject);
            encrypted.extend(subjects.filter(|it| !is_taken(&rules[..position], it)));
        }
        if encryption.enabled && !is_taken(rules, filter) {
            encrypted.push(filter.clone());
        }
    }
    encrypted
}
