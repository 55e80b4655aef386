//! The whole config: the file, the overrides from the environment, and the rules between sections.

mod destinations;
mod encrypted_fields;
mod file;
mod layout;
mod overrides;
mod own_type;
mod redaction;
mod reference;
mod schema;
mod sink_section;
mod starter;

use std::path::Path;

use nats_sink_jetstream::advisories::AdvisoriesConfig;
use nats_sink_jetstream::config::{ConsumerConfig, DeadLetterConfig, PushConfig, Sections};
use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_model::config::{
    ConfigErrors, Document, Fields, Reader, SectionSchema, Setting, empty_object,
};
use nats_sink_model::encryption::EncryptionConfig;
use nats_sink_model::json::Json;
use nats_sink_model::metrics::MetricsConfig;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::sink::SinkProfile;
use nats_sink_pipeline::delivery::DeliveryConfig;
use nats_sink_pipeline::stages::{
    CustodyConfig, MessageAuthenticityConfig, MessageMetadataConfig, MissionMetadataConfig,
    PreSinkPolicyConfig, SecurityLabelsConfig, SizePolicyConfig, StageSettings,
};
use nats_sink_sinks::plugin::{Plugins, PluginsConfig};

pub use destinations::{Destination, Destinations};
pub(crate) use own_type::OwnSinkType;
pub(crate) use redaction::redact_if_url;
pub use reference::reference_page;
pub(crate) use starter::Starter;

use self::sink_section::AddedTypes;
use crate::logging::LoggingConfig;

/// Editors find the schema by this key. We ignore its value.
const SCHEMA_KEY: &str = "$schema";

/// A config file, read and checked.
#[derive(Debug)]
pub struct Config {
    pub process: ProcessConfig,
    pub pipeline: PipelineConfig,
    /// What is allowed, but probably not what the user wants. One line each.
    pub warnings: Vec<String>,
}

/// Declares the two parts of a config. Faults, the schema and the effective form follow the order
/// of the declaration, in which the process's sections stand among those of the pipeline.
macro_rules! sections {
    (
        pipeline { $($early:ident: $early_kind:ty = $early_default:expr,)* }
        process { $($key:ident: $kind:ty = $default:expr,)* }
        pipeline { $($late:ident: $late_kind:ty = $late_default:expr,)* }
    ) => {
        /// The sections of which a process has one, however many pipelines it runs.
        #[derive(Debug)]
        pub struct ProcessConfig {
            $(pub $key: $kind,)*
        }

        /// The sections that describe the way from one consumer to its sinks.
        #[derive(Debug)]
        pub struct PipelineConfig {
            $(pub $early: $early_kind,)*
            $(pub $late: $late_kind,)*
            /// The sections `sink`, `sinks` and `routing`.
            pub destinations: Destinations,
            /// The `delivery` section as it was written, without the defaults.
            written_delivery: Json,
        }

        impl Draft {
            fn finish(self, destinations: Destinations, written_delivery: Json) -> Option<Config> {
                let process = ProcessConfig { $($key: self.$key?,)* };
                let pipeline = PipelineConfig {
                    $($early: self.$early?,)*
                    $($late: self.$late?,)*
                    destinations,
                    written_delivery,
                };
                Some(Config { process, pipeline, warnings: Vec::new() })
            }
        }

        sections! {
            $(pipeline.$early: $early_kind = $early_default,)*
            $(process.$key: $kind = $default,)*
            $(pipeline.$late: $late_kind = $late_default,)*
        }
    };
    ($($part:ident.$key:ident: $kind:ty = $default:expr,)*) => {
        /// Some sections may be faulty, and the rules between the others can still be checked.
        struct Draft {
            $($key: Option<$kind>,)*
        }

        impl Draft {
            fn read(root: &Json, reader: &mut Reader) -> Option<Self> {
                let known = [$(stringify!($key),)* "routing", "sinks", "sink", SCHEMA_KEY];
                let fields = Fields::open(root, &known, reader)?;
                Some(Self { $($key: fields.read(stringify!($key), $default, reader),)* })
            }
        }

        impl Config {
            fn effective_sections(&self) -> Json {
                Json::object([$((stringify!($key), self.$part.$key.effective()),)*])
            }

            fn add_section_schemas(schema: &mut SectionSchema) {
                $(schema.field::<$kind>(stringify!($key), &[], $default);)*
            }
        }
    };
}

const REQUIRED: Option<Json> = None;

fn optional() -> Option<Json> {
    Some(empty_object())
}

sections! {
    pipeline {
        nats: NatsConfig = REQUIRED,
        consumer_management: ConsumerConfig = optional(),
        push_consumer: PushConfig = optional(),
        delivery: DeliveryConfig = optional(),
        dead_letter: DeadLetterConfig = optional(),
    }
    process {
        logging: LoggingConfig = optional(),
        metrics: MetricsConfig = optional(),
    }
    pipeline {
        advisories: AdvisoriesConfig = optional(),
        message_metadata: MessageMetadataConfig = optional(),
        mission_metadata: MissionMetadataConfig = optional(),
        security_labels: SecurityLabelsConfig = optional(),
        encryption: EncryptionConfig = optional(),
        message_authenticity: MessageAuthenticityConfig = optional(),
        custody: CustodyConfig = optional(),
        size_policy: SizePolicyConfig = optional(),
        pre_sink_policy: PreSinkPolicyConfig = optional(),
        plugins: PluginsConfig = optional(),
    }
}

impl Config {
    /// Reads the file and applies the overrides. It reads no secret and connects to nothing,
    /// but it starts the allowed plugins, which check their own settings.
    pub fn load(path: &Path) -> Result<Self, ConfigErrors> {
        Self::load_with(path, &[])
    }

    pub(crate) fn load_with(path: &Path, own: &[OwnSinkType]) -> Result<Self, ConfigErrors> {
        let mut document = file::read(path)?;
        overrides::apply(&mut document)?;
        Self::of(&document, own)
    }

    /// Without the overrides.
    pub(crate) fn parse_with(text: &str, own: &[OwnSinkType]) -> Result<Self, ConfigErrors> {
        Self::of(&Document::parse("config", text.as_bytes())?, own)
    }

    fn of(document: &Document, own: &[OwnSinkType]) -> Result<Self, ConfigErrors> {
        let (config, warnings) =
            document.read_with(|root, reader| Self::read(root, own, reader))?;
        Ok(Self { warnings, ..config })
    }

    /// Every setting, with stars for secrets.
    pub fn redacted(&self) -> Json {
        let delivery = self.pipeline.delivery_in_effect().effective();
        let sections = self.effective_sections().with("delivery", delivery);
        let sections = redaction::redact(&sections, None);
        self.pipeline.destinations.add_redacted(sections)
    }

    fn read(root: &Json, own: &[OwnSinkType], reader: &mut Reader) -> Option<Self> {
        let draft = Draft::read(root, reader)?;
        if let Some(source) = draft.source() {
            source.check(reader);
        }
        let load = |config| reader.at("plugins", |reader| Plugins::load(config, reader));
        let plugins = draft.plugins.as_ref().map(load).unwrap_or_default();
        let added = AddedTypes { own, plugins };
        let consumed = draft.consumed_subjects();
        let destinations = Destinations::read(root, &consumed, &added, reader)?;
        if let Some(encryption) = &draft.encryption {
            encrypted_fields::check(encryption, &consumed, &destinations, reader);
        }
        let written_delivery = root.get("delivery").cloned().unwrap_or_default();
        draft.finish(destinations, written_delivery)
    }
}

impl PipelineConfig {
    /// The sections that describe the source.
    pub fn source(&self) -> Sections<'_> {
        Sections {
            nats: &self.nats,
            consumer: &self.consumer_management,
            push: &self.push_consumer,
            dead_letter: &self.dead_letter,
            delivery: &self.delivery,
            gather: None,
        }
    }

    /// The consumer's subject filters.
    pub(crate) fn subjects(&self) -> &[SubjectPattern] {
        match self.consumer_management.filters() {
            [] => std::slice::from_ref(&self.nats.subject),
            filters => filters,
        }
    }

    /// The `delivery` section, with the defaults that suit these sinks.
    pub fn delivery_to(&self, sinks: &[SinkProfile]) -> DeliveryConfig {
        let is_written = |field: &str| self.written_delivery.get(field).is_some();
        self.delivery.clone().suited_to(sinks, is_written)
    }

    /// The sections that the stages read.
    pub fn stages(&self) -> StageSettings<'_> {
        StageSettings {
            message_metadata: &self.message_metadata,
            mission_metadata: &self.mission_metadata,
            security_labels: &self.security_labels,
            message_authenticity: &self.message_authenticity,
            encryption: &self.encryption,
            size_policy: &self.size_policy,
            pre_sink_policy: &self.pre_sink_policy,
            custody: &self.custody,
            priority_lanes: &self.delivery.priority_lanes,
            has_fields_in_clear: self.destinations.has_fields_in_clear(),
        }
    }

    /// The `delivery` section as a worker will have it, found without opening a sink.
    pub fn delivery_in_effect(&self) -> DeliveryConfig {
        let profile = |sink: &Destination<'_>| SinkProfile {
            gather: sink.config.facts().gather,
            ..SinkProfile::default()
        };
        let profiles: Vec<_> = self.destinations.active().iter().map(profile).collect();
        self.delivery_to(&profiles)
    }
}

impl Draft {
    fn source(&self) -> Option<Sections<'_>> {
        Some(Sections {
            nats: self.nats.as_ref()?,
            consumer: self.consumer_management.as_ref()?,
            push: self.push_consumer.as_ref()?,
            dead_letter: self.dead_letter.as_ref()?,
            delivery: self.delivery.as_ref()?,
            gather: None,
        })
    }

    /// The consumer's subject filters, or `>` if they cannot be told.
    fn consumed_subjects(&self) -> Vec<SubjectPattern> {
        let filters = self
            .consumer_management
            .as_ref()
            .map(ConsumerConfig::filters);
        if let Some(filters @ [_, ..]) = filters {
            return filters.to_vec();
        }
        let subject = self.nats.as_ref().map_or(">", |nats| &nats.subject);
        let subject = SubjectPattern::new(subject).or_else(|_| SubjectPattern::new(">"));
        subject.into_iter().collect()
    }
}
