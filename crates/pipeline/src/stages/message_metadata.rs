//! Priority, classification and labels: from a header, else a subject rule, else the default.

use nats_sink_model::config::{EMPTY_LIST, NULL, Reader, empty_object};
use nats_sink_model::record::{Labels, Record, SubjectPattern};
use nats_sink_model::section;

use crate::values::{LabelList, OptionalText, Override, Plain};

section! {
    /// Where each record's priority, classification and labels come from. A header wins over a
    /// rule, and a rule over the default. A header that is present but blank gives no value.
    pub struct MessageMetadataConfig {
        /// How urgent a message is, in words of your choosing.
        priority: PriorityConfig = empty_object(),
        /// How sensitive a message is, in words of your choosing.
        classification: ClassificationConfig = empty_object(),
        /// Tags to search by.
        labels: LabelsConfig = empty_object(),
        /// Defaults by subject. For each field, the first matching rule that names it wins.
        rules: Vec<MessageMetadataRule> = EMPTY_LIST,
    }
}

section! {
    /// The source of a record's priority.
    pub struct PriorityConfig {
        /// The header that carries it.
        header: Plain = "Nats-Sinks-Priority",
        /// Its value when neither the header nor a rule gives one.
        default: OptionalText = NULL,
    }
}

section! {
    /// The source of a record's classification.
    pub struct ClassificationConfig {
        /// The header that carries it.
        header: Plain = "Nats-Sinks-Classification",
        /// Its value when neither the header nor a rule gives one.
        default: OptionalText = NULL,
    }
}

section! {
    /// The source of a record's labels.
    pub struct LabelsConfig {
        /// The header that carries them, with `;` between them.
        header: Plain = "Nats-Sinks-Labels",
        /// The labels when neither the header nor a rule gives any: a list, or text with `;`.
        default: LabelList = EMPTY_LIST,
    }
}

section! {
    /// Defaults for some subjects. It must name at least one of the three fields.
    pub struct MessageMetadataRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// Their priority. Null means none, even if there is a default.
        priority: Override<OptionalText>,
        /// Their classification. Null means none, even if there is a default.
        classification: Override<OptionalText>,
        /// Their labels. Null or an empty list means none, even if there is a default.
        labels: Override<LabelList>,
    }
    check = MessageMetadataRule::check
}

impl MessageMetadataRule {
    fn check(&mut self, reader: &mut Reader) {
        if self.priority.0.is_none() && self.classification.0.is_none() && self.labels.0.is_none() {
            reader.refuse::<()>("must set at least one of priority, classification and labels");
        }
    }
}

impl MessageMetadataConfig {
    /// Gives the record its priority, classification and labels, unless it has them from a spool.
    pub fn apply(&self, record: &mut Record) {
        let (headers, subject) = (&record.headers, record.subject.as_str());
        let text = |header: &str, default, field| match headers.get(header) {
            Some(sent) => (!sent.is_empty()).then(|| sent.to_owned()),
            None => OptionalText::clone(self.by_rule(subject, field).unwrap_or(default)).0,
        };
        let (priority, classification) = (&self.priority, &self.classification);
        record.priority = record
            .priority
            .take()
            .or_else(|| text(&priority.header, &priority.default, |rule| &rule.priority));
        record.classification = record.classification.take().or_else(|| {
            text(&classification.header, &classification.default, |rule| {
                &rule.classification
            })
        });
        if !record.labels.is_empty() {
            return;
        }
        record.labels = match headers.get(&self.labels.header) {
            Some(sent) => Labels::parse(sent),
            None => {
                let by_rule = self.by_rule(subject, |rule| &rule.labels);
                by_rule.unwrap_or(&self.labels.default).0.clone()
            }
        };
    }

    fn by_rule<T>(
        &self,
        subject: &str,
        field: fn(&MessageMetadataRule) -> &Override<T>,
    ) -> Option<&T> {
        self.rules.iter().find_map(|rule| {
            let value = field(rule).0.as_ref();
            value.filter(|_| rule.subject.matches(subject))
        })
    }
}
