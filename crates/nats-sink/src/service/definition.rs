//! A pipeline as its files defined it at one moment.

use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::metrics::PipelineLabels;
use nats_sink_model::record::Reason;
use tracing::{Span, error_span};

use super::contents::Contents;
use crate::config::{Config, PipelineConfig, ProcessConfig};
use crate::worker::PipelineBuilder;

pub struct Definition {
    pub labels: PipelineLabels,
    pub process: Arc<ProcessConfig>,
    pub pipeline: Arc<PipelineConfig>,
    pub warnings: Vec<String>,
    /// Every file that it was read from, or that it names for reading.
    pub(super) files: Vec<PathBuf>,
    pub(super) fingerprint: [u8; 32],
    pub(super) named_files: Contents,
}

impl Definition {
    pub(super) fn new(name: &str, config: Config) -> Self {
        let nats = &config.pipeline.nats;
        Self {
            labels: PipelineLabels {
                pipeline: name.to_owned(),
                stream: nats.stream.to_string(),
                consumer: nats.consumer.clone(),
            },
            named_files: Contents::of(&config.named_files),
            files: [config.files, config.named_files].concat(),
            fingerprint: config.fingerprint,
            warnings: config.warnings,
            process: Arc::new(config.process),
            pipeline: Arc::new(config.pipeline),
        }
    }

    pub fn name(&self) -> &str {
        &self.labels.pipeline
    }

    /// What is logged inside it names the pipeline, at any level.
    pub fn span(&self) -> Span {
        let labels = &self.labels;
        error_span!(
            "service",
            pipeline = labels.pipeline.as_str(),
            stream = labels.stream.as_str(),
            consumer = labels.consumer.as_str()
        )
    }

    /// Reads its keys and secrets, and connects to nothing.
    pub fn build_for_trial(&self) -> Result<PipelineBuilder, Reason> {
        self.pipeline
            .source()
            .refuse_obstacles()
            .map_err(Reason::new)?;
        PipelineBuilder::from_config(&self.pipeline, Arc::default())
    }

    /// Secrets count. Comments, layout and the settings of the process do not.
    pub(super) fn runs_like(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.named_files == other.named_files
    }

    /// The first section of the process in which it differs.
    pub(super) fn differs_from(&self, process: &ProcessConfig) -> Option<&'static str> {
        if self.process.logging != process.logging {
            Some("logging")
        } else {
            (self.process.metrics != process.metrics).then_some("metrics")
        }
    }
}
