//! The whole config: its files, its overrides, and the rules between sections.

mod change_tables;
mod context;
mod destinations;
mod encrypted_fields;
mod file;
mod layout;
mod load;
mod masked_keys;
mod named_files;
mod overrides;
mod own_type;
mod reach;
mod redaction;
mod reference;
mod schema;
mod schema_registry;
mod sink_section;
mod starter;

use std::path::PathBuf;

use nats_sink_jetstream::advisories::AdvisoriesConfig;
use nats_sink_jetstream::config::{ConsumerConfig, DeadLetterConfig, PushConfig, Sections};
use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_model::config::{
    ConfigErrors, Document, EMPTY_LIST, Fields, NULL, Reader, SectionSchema, Setting, empty_object,
    escape_references,
};
use nats_sink_model::encryption::EncryptionConfig;
use nats_sink_model::json::Json;
use nats_sink_model::metrics::MetricsConfig;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::sink::SinkProfile;
use nats_sink_pipeline::delivery::DeliveryConfig;
use nats_sink_pipeline::stages::{
    CustodyConfig, MessageAuthenticityConfig, MessageMetadataConfig, MissionMetadataConfig,
    PreSinkPolicyConfig, SecurityLabelsConfig, SizePolicyConfig, StageSettings, TransformConfig,
};
use nats_sink_sinks::plugin::{Plugins, PluginsConfig};
use nats_sink_transform::decode::{DecodeRule, RegistrySettings};

pub use destinations::{Destination, Destinations};
pub use file::is_config_name;
pub use load::LoadOptions;
pub use nats_sink_model::config::Unset;
pub use overrides::Overrides;
pub(crate) use overrides::is_of_stray_variable;
pub(crate) use own_type::OwnSinkType;
pub(crate) use redaction::redact_if_url;
pub use reference::reference_page;
pub use schema_registry::SchemaRegistryConfig;
pub(crate) use starter::Starter;

use self::sink_section::AddedTypes;
use crate::logging::LoggingConfig;

/// Editors find the schema by this key. We ignore its value.
const SCHEMA_KEY: &str = "$schema";
/// Names the files that a config builds on.
const EXTENDS_KEY: &str = "extends";

/// A config file, read and checked.
#[derive(Debug)]
pub struct Config {
    pub process: ProcessConfig,
    pub pipeline: PipelineConfig,
    /// What is allowed, but probably not what the user wants. One line each.
    pub warnings: Vec<String>,
    /// Every file that it was made of: its own, those that it extends or takes values from, and
    /// its NATS context.
    pub files: Vec<PathBuf>,
    /// The keys, certificates and schemas that the pipeline reads as it starts.
    pub named_files: Vec<PathBuf>,
    /// Differs whenever a setting of the pipeline does, secrets included.
    pub fingerprint: [u8; 32],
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
            /// Knows which values came from outside.
            document: Document,
        }

        impl Draft {
            fn finish(
                self,
                destinations: Destinations,
                written_delivery: Json,
                document: &Document,
            ) -> Option<Config> {
                let process = ProcessConfig { $($key: self.$key?,)* };
                let pipeline = PipelineConfig {
                    $($early: self.$early?,)*
                    $($late: self.$late?,)*
                    destinations,
                    written_delivery,
                    document: document.clone(),
                };
                let mut of_pipeline = document.clone();
                $(of_pipeline.remove(stringify!($key));)*
                let (warnings, files, named_files) = (Vec::new(), Vec::new(), Vec::new());
                let fingerprint = of_pipeline.fingerprint();
                Some(Config { process, pipeline, warnings, files, named_files, fingerprint })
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
                let known = [$(stringify!($key),)* "routing", "sinks", "sink", EXTENDS_KEY, SCHEMA_KEY];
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
        decode: Vec<DecodeRule> = Some(EMPTY_LIST),
        schema_registry: Option<SchemaRegistryConfig> = Some(NULL),
        transform: TransformConfig = optional(),
        custody: CustodyConfig = optional(),
        size_policy: SizePolicyConfig = optional(),
        pre_sink_policy: PreSinkPolicyConfig = optional(),
        plugins: PluginsConfig = optional(),
    }
}

impl Config {
    fn of(document: &Document, own: &[OwnSinkType]) -> Result<Self, ConfigErrors> {
        let (config, warnings) =
            document.read_with(|root, reader| Self::read(document, root, own, reader))?;
        Ok(Self { warnings, ..config })
    }

    /// Every setting, with stars for secrets.
    pub fn redacted(&self) -> Json {
        let delivery = self.pipeline.delivery_in_effect().effective();
        let sections = self.effective_sections().with("delivery", delivery);
        let sections = redaction::redact(&sections, None);
        let mut shown = self.pipeline.destinations.add_redacted(sections);
        redaction::hide_outside_values(&self.pipeline.document, &mut shown);
        escape_references(&mut shown);
        shown
    }

    fn read(
        document: &Document,
        root: &Json,
        own: &[OwnSinkType],
        reader: &mut Reader,
    ) -> Option<Self> {
        let draft = Draft::read(root, reader)?;
        // Reading a file takes the key out.
        let is_resolved = root.get(EXTENDS_KEY).is_none();
        reader.require(
            is_resolved,
            EXTENDS_KEY,
            "works only when it is written in a file",
        );
        if let Some(source) = draft.source() {
            source.check(reader);
        }
        if let (Some(rules), Some(registry)) = (&draft.decode, &draft.schema_registry) {
            schema_registry::check_use(rules, registry.is_some(), reader);
        }
        let load = |config| reader.at("plugins", |reader| Plugins::load(config, reader));
        let plugins = draft.plugins.as_ref().map(load).unwrap_or_default();
        let added = AddedTypes { own, plugins };
        let consumed = draft.consumed_subjects();
        let destinations = Destinations::read(root, &consumed, &added, reader)?;
        if let Some(encryption) = &draft.encryption {
            encrypted_fields::check(encryption, &consumed, &destinations, reader);
        }
        if let Some(transform) = &draft.transform {
            masked_keys::check(transform, &destinations, reader);
        }
        let consumer = draft.consumer_management.as_ref();
        reader.require(
            consumer.is_none_or(|it| it.headers_only != Some(true))
                || !destinations.reads_changes(),
            "consumer_management.headers_only",
            "must be off for a sink with `changes`, because a put would look like a delete",
        );
        let written_delivery = root.get("delivery").cloned().unwrap_or_default();
        let config = draft.finish(destinations, written_delivery, document)?;
        Some(Self {
            named_files: named_files::named_in(root, &config.pipeline.decode),
            ..config
        })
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

    /// Lets batches grow for a database, which pays by the commit. Other sinks pay by the record,
    /// and a plugin may count on the usual size. One that gathers has a size of its own.
    pub(crate) fn with_growth(
        &self,
        delivery: DeliveryConfig,
        sinks: &[Destination<'_>],
    ) -> DeliveryConfig {
        let batched = sinks.iter().filter(|it| it.config.facts().gather.is_none());
        let is_database = batched.map(|it| it.config.sql().is_some());
        // Optional copies would time out, or pass their share of memory, behind large batches.
        let has_optional = self.destinations.routing.targets().any(|it| !it.required);
        if is_database.min() == Some(true) && !has_optional {
            delivery.growing(|field| self.written_delivery.get(field).is_some())
        } else {
            delivery
        }
    }

    /// The sections that the stages read.
    pub fn stages(&self) -> StageSettings<'_> {
        StageSettings {
            message_metadata: &self.message_metadata,
            mission_metadata: &self.mission_metadata,
            security_labels: &self.security_labels,
            message_authenticity: &self.message_authenticity,
            decode: &self.decode,
            schema_registry: self
                .schema_registry
                .as_ref()
                .map(|it| it as &dyn RegistrySettings),
            transform: &self.transform,
            encryption: &self.encryption,
            size_policy: &self.size_policy,
            pre_sink_policy: &self.pre_sink_policy,
            custody: &self.custody,
            priority_lanes: &self.delivery.priority_lanes,
            has_fields_in_clear: self.destinations.has_fields_in_clear(),
            changes: change_tables::ChangeTables::of(&self.destinations),
        }
    }

    /// True if no unkeyed digest of a payload on this subject may be shown.
    pub(crate) fn keeps_secret(&self, subject: &str) -> bool {
        self.encryption.covers(subject) || self.transform.masks()
    }

    /// The `delivery` section as a worker will have it, found without opening a sink.
    pub fn delivery_in_effect(&self) -> DeliveryConfig {
        let profile = |sink: &Destination<'_>| SinkProfile {
            gather: sink.config.facts().gather,
            ..SinkProfile::default()
        };
        let sinks = self.destinations.active();
        let profiles: Vec<_> = sinks.iter().map(profile).collect();
        self.with_growth(self.delivery_to(&profiles), &sinks)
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
