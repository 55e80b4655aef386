//! The rule between `encryption` and typed fields: no value leaves an encrypted payload unasked.

use nats_sink_model::config::Reader;
use nats_sink_model::encryption::{EncryptionConfig, EncryptionRule};
use nats_sink_model::record::SubjectPattern;
use nats_sink_pipeline::stages::routing::{Criteria, MatchMode, NoMatch, RoutingConfig, Target};

use super::Destinations;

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
        let Some(subjects) = encrypted.iter().find(|subjects| may_get(subjects)) else {
            continue;
        };
        let hidden = sink
            .fields()
            .iter()
            .filter(|it| it.reads_payload() && !it.in_clear);
        let names: Vec<_> = hidden.map(|field| field.name.as_str()).collect();
        if !names.is_empty() {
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

/// False only if no message on these subjects can be routed to the sink.
fn may_reach(routing: &RoutingConfig, subjects: &SubjectPattern, sink: &str) -> bool {
    let names_it = |targets: &[Target]| targets.iter().any(|target| &*target.sink == sink);
    let mut are_all_routed = false;
    for route in routing.routes.iter() {
        let matched = route.r#match.subject.as_ref();
        if names_it(&route.targets) && matched.is_none_or(|it| it.overlaps(subjects)) {
            return true;
        }
        are_all_routed |= takes_all(&route.r#match, subjects);
        if are_all_routed && routing.mode == MatchMode::First {
            return false;
        }
    }
    let is_default = routing.no_match == NoMatch::DefaultRoute;
    !are_all_routed && is_default && names_it(&routing.default_targets)
}

fn takes_all(criteria: &Criteria, subjects: &SubjectPattern) -> bool {
    !criteria.looks_beyond_subject() && criteria.subject.iter().all(|it| it.covers(subjects))
}
