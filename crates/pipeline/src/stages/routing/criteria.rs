//! What a record must be like for a route to take it.

use nats_sink_model::config::setting::{CREDENTIAL_HEADERS, Shape, TRANSPORT_HEADERS};
use nats_sink_model::config::{EMPTY_LIST, List, NULL, Reader};
use nats_sink_model::record::{Record, SubjectPattern};
use nats_sink_model::{section, text};
use nats_sink_transform::jq::Predicate;

use super::refuse_repeats;
use super::values::{LabelSet, Values};

section! {
    /// Conditions that must all hold. At least one is required.
    pub struct Criteria {
        /// A subject pattern.
        subject: Option<SubjectPattern> = NULL,
        /// The priority is exactly one of these.
        priority: Values = EMPTY_LIST,
        /// The classification is exactly one of these.
        classification: Values = EMPTY_LIST,
        /// The message has all of these labels.
        labels_all: LabelSet = EMPTY_LIST,
        /// The message has at least one of these labels.
        labels_any: LabelSet = EMPTY_LIST,
        /// The message has none of these labels.
        labels_none: LabelSet = EMPTY_LIST,
        /// Each of these headers has one of its listed values.
        headers: List<HeaderCriterion, 0, 16> = EMPTY_LIST,
        /// A jq expression holds, as in `transform.filter`. It sees the payload as it is stored,
        /// but before encryption.
        filter: Option<Predicate> = NULL,
    }
    check = Criteria::check
}

impl Criteria {
    /// Whether all conditions but `filter` hold.
    pub(super) fn matches(&self, record: &Record) -> bool {
        let allows = |allowed: &Values, value: &Option<String>| {
            allowed.is_empty() || value.as_deref().is_some_and(|value| allowed.holds(value))
        };
        let has_subject = |subject: &SubjectPattern| subject.matches(&record.subject);
        let has_label = |label| record.labels.contains(label);
        self.subject.as_ref().is_none_or(has_subject)
            && allows(&self.priority, &record.priority)
            && allows(&self.classification, &record.classification)
            && self.labels_all.iter().all(has_label)
            && (self.labels_any.is_empty() || self.labels_any.holds_any(&record.labels))
            && !self.labels_none.holds_any(&record.labels)
            && self.headers.iter().all(|header| header.matches(record))
    }

    /// True if it is certain to match every record that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let allows = |ours: &Values, theirs: &Values| {
            ours.is_empty() || (!theirs.is_empty() && ours.holds_all(theirs))
        };
        let covers_subject = |ours: &SubjectPattern| match &other.subject {
            Some(theirs) => ours.covers(theirs),
            None => ours.as_str() == ">",
        };
        let covers_header = |ours: &HeaderCriterion| {
            other.headers.iter().any(|theirs| {
                ours.name.eq_ignore_ascii_case(&theirs.name) && allows(&ours.values, &theirs.values)
            })
        };
        self.subject.as_ref().is_none_or(covers_subject)
            && allows(&self.priority, &other.priority)
            && allows(&self.classification, &other.classification)
            && other.labels_all.holds_all(&self.labels_all)
            && (self.labels_any.is_empty()
                || self.labels_any.holds_any(&other.labels_all)
                || (!other.labels_any.is_empty() && self.labels_any.holds_all(&other.labels_any)))
            && other.labels_none.holds_all(&self.labels_none)
            && self.headers.iter().all(covers_header)
            && (self.filter.is_none() || self.filter == other.filter)
    }

    /// True if it has a condition other than the subject.
    pub fn looks_beyond_subject(&self) -> bool {
        let lists: [&[String]; 5] = [
            &self.priority,
            &self.classification,
            &self.labels_all,
            &self.labels_any,
            &self.labels_none,
        ];
        lists.iter().any(|list| !list.is_empty())
            || !self.headers.is_empty()
            || self.filter.is_some()
    }

    fn check(&mut self, reader: &mut Reader) {
        if self.subject.is_none() && !self.looks_beyond_subject() {
            reader.refuse::<()>(r#"must hold a condition; {"subject": ">"} matches every message"#);
        }
        reader.require(
            !self.labels_none.holds_any(&self.labels_all),
            "labels_none",
            "must not hold a label that labels_all requires",
        );
        reader.require(
            self.labels_any.is_empty() || !self.labels_none.holds_all(&self.labels_any),
            "labels_none",
            "must not hold every label of labels_any",
        );
        let names = self.headers.iter().map(|header| header.name.to_lowercase());
        let names: Vec<_> = names.collect();
        reader.at("headers", |reader| {
            refuse_repeats(&names, "repeats a header; list its values together", reader);
        });
    }
}

section! {
    /// A condition on one header.
    pub struct HeaderCriterion {
        /// Its name, in any case. Headers that carry credentials are refused.
        name: RoutingHeader,
        /// The exact values that match. Of a repeated header, the last value counts.
        values: Values,
    }
    check = |header: &mut HeaderCriterion, reader: &mut Reader| {
        reader.require(!header.values.is_empty(), "values", "must hold at least one value");
    }
}

impl HeaderCriterion {
    fn matches(&self, record: &Record) -> bool {
        let sent = record.headers.get(&self.name);
        sent.is_some_and(|value| self.values.holds(value))
    }
}

text! {
    pub struct RoutingHeader = check_header_name
}

fn check_header_name(name: &str) -> Result<String, String> {
    let rule = "must be a header name of at most 128 characters, such as X-Region";
    let lower_case = Shape::HTTP_HEADER_NAME
        .check_or(name, rule)?
        .to_ascii_lowercase();
    if CREDENTIAL_HEADERS.contains(&lower_case.as_str()) {
        Err("must not be a header that carries credentials; route on one of your own".into())
    } else if TRANSPORT_HEADERS.contains(&lower_case.as_str()) {
        Err("must not be a header of the transport; route on one of your own".into())
    } else {
        Ok(name.to_owned())
    }
}
