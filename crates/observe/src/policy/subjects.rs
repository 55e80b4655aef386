//! Which rows with a subject family may be shared.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{EMPTY_LIST, Int, List, NULL, Reader};
use nats_sink_model::metrics::Row;
use nats_sink_model::record::{Reason, SubjectPattern};
use nats_sink_model::{choice, section, text};

use super::is_listed;
use super::text::{MetricName, MetricPattern, without, word};

const FAMILY: &str = "subject_family";

section! {
    /// A subject of the worker's config, noted for whoever reviews the policy. It shares nothing.
    pub struct SubjectHint {
        subject: SubjectPattern,
        enabled: bool = false,
        allowed_metrics: Vec<String> = EMPTY_LIST,
        allowed_metric_patterns: Vec<String> = EMPTY_LIST,
        share_subject_label: bool = false,
    }
}

text! {
    pub struct FamilyLabel = |text| {
        let secrets = ["bearer", "cookie", "credential", "key", "password", "private", "token"];
        without(word(text, 64, First::LetterOrUnderscore, "-._")?, &secrets)
    }
}

choice! { pub enum DefaultAction { Deny = "deny" } }
choice! { pub enum Action { Allow = "allow", Deny = "deny" } }
choice! { pub enum Overflow { Drop = "drop", AggregateOther = "aggregate_other", FailClosed = "fail_closed" } }
choice! { pub enum Display { Label = "label", Redacted = "redacted", Hash = "hash", Raw = "raw" } }

section! {
    pub struct FamilyRule {
        subject: SubjectPattern,
        action: Action = "allow",
        label: Option<FamilyLabel> = NULL,
        display_mode: Display = "label",
        allowed_metrics: Vec<MetricName> = EMPTY_LIST,
        allowed_metric_patterns: Vec<MetricPattern> = EMPTY_LIST,
    }
    check = |rule: &mut FamilyRule, reader: &mut Reader| {
        reader.require(rule.action == Action::Deny || rule.label.is_some(), "label", "is required of a rule that allows");
    }
}

impl FamilyRule {
    fn allows(&self, row: &Row) -> bool {
        let (names, patterns) = (&self.allowed_metrics, &self.allowed_metric_patterns);
        self.action == Action::Allow
            && ((names.is_empty() && patterns.is_empty()) || is_listed(row, names, patterns))
    }
}

section! {
    pub struct SubjectMetrics {
        enabled: bool = false,
        default_action: DefaultAction = "deny",
        max_subject_families: Int<1, 100> = 20,
        overflow_action: Overflow = "drop",
        overflow_label: FamilyLabel = "other",
        allow_raw_subjects: bool = false,
        rules: List<FamilyRule, 0, 128> = EMPTY_LIST,
    }
    check = SubjectMetrics::check
}

impl SubjectMetrics {
    fn check(&mut self, reader: &mut Reader) {
        let allowing = || {
            self.rules
                .iter()
                .filter(|rule| rule.action == Action::Allow)
        };
        let fits = allowing().count() <= self.max_subject_families.usize();
        reader.require(
            fits,
            "rules",
            "must not allow more families than max_subject_families",
        );
        let has_raw = allowing().any(|rule| rule.display_mode == Display::Raw);
        reader.require(
            !has_raw || self.allow_raw_subjects,
            "allow_raw_subjects",
            "must be true for display_mode \"raw\"",
        );
    }

    /// Whoever labelled the rows has matched subjects to rules. What the rules say of a label, and
    /// the limit on families, can still be held to here.
    pub(super) fn admit(&self, rows: Vec<Row>) -> Result<Vec<Row>, Reason> {
        let (mut admitted, mut families) = (Vec::<Row>::new(), Vec::new());
        for mut row in rows
            .into_iter()
            .filter(|row| self.enabled && self.rules_allow(row))
        {
            if let Some(family) = row.labels.get_mut(FAMILY)
                && *family != *self.overflow_label
                && !families.contains(family)
            {
                match self.overflow_action {
                    _ if families.len() < self.max_subject_families.usize() => {
                        families.push(family.clone())
                    }
                    Overflow::Drop => continue,
                    Overflow::AggregateOther => *family = self.overflow_label.to_string(),
                    Overflow::FailClosed => {
                        return Err("the snapshot has more subject families than subject_metrics.max_subject_families".into());
                    }
                }
            }
            match admitted
                .iter_mut()
                .find(|kept| (&kept.metric, &kept.labels) == (&row.metric, &row.labels))
            {
                Some(kept) => kept.value = (kept.value + row.value).clamp(f64::MIN, f64::MAX),
                None => admitted.push(row),
            }
        }
        Ok(admitted)
    }

    fn rules_allow(&self, row: &Row) -> bool {
        let family = row.labels.get(FAMILY).map(String::as_str);
        let own = || {
            self.rules
                .iter()
                .filter(|rule| family.is_some() && rule.label.as_deref() == family)
        };
        own().all(|rule| rule.action == Action::Allow)
            && (own().next().is_none() || own().any(|rule| rule.allows(row)))
    }
}
