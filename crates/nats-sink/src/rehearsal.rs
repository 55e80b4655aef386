//! Runs a config's stages on single messages, outside a worker. Nothing is written or acknowledged.

use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::record::{Reason, Record};
use nats_sink_pipeline::ports::{Prepare, Prepared, Verdict};
use nats_sink_pipeline::stages::routing::Router;
use nats_sink_pipeline::stages::{StageSettings, Stages, TransformConfig};

use crate::config::PipelineConfig;

pub struct Rehearsal {
    stages: Arc<Stages>,
    /// The active sinks, whose positions the legs of a route count.
    sink_names: Vec<String>,
}

impl Rehearsal {
    /// With every stage of a worker, and so with all its keys.
    pub fn new(config: &PipelineConfig) -> Result<Self, Reason> {
        let router = config.destinations.router()?;
        let stages = Stages::new(config.stages(), router, Arc::default())?;
        Ok(Self::of(config, stages))
    }

    /// With the stages that decide a message's route and its payload before encryption. The only
    /// secrets that it needs are those of a mask and of a schema registry.
    pub fn without_checks(config: &PipelineConfig) -> Result<Self, Reason> {
        let stages = unchecked_stages(config.stages(), config.destinations.router()?)?;
        Ok(Self::of(config, stages))
    }

    /// Gives each payload as the mask gets it, and routes nothing.
    pub(crate) fn up_to_mask(config: &PipelineConfig) -> Result<Self, Reason> {
        let settings = config.stages();
        let transform = &TransformConfig {
            filter: settings.transform.filter.clone(),
            map: settings.transform.map.clone(),
            ..off()?
        };
        let settings = StageSettings {
            transform,
            ..settings
        };
        Ok(Self::of(
            config,
            unchecked_stages(settings, Router::single())?,
        ))
    }

    fn of(config: &PipelineConfig, stages: Stages) -> Self {
        let sinks = config.destinations.active();
        Self {
            stages: Arc::new(stages),
            sink_names: sinks.iter().map(|sink| sink.name.to_owned()).collect(),
        }
    }

    /// The record as its sinks would get it, with its route or the reason why it has none.
    pub async fn run(&self, message: Record) -> Prepared {
        let stages = Arc::clone(&self.stages);
        // A stage may block, as in a worker.
        let work = tokio::task::spawn_blocking(move || stages.prepare(vec![message]).remove(0));
        work.await.expect("no stage panics")
    }

    /// One line, such as `stored in main, audit` or `filtered: the route noise drops it`. It quotes
    /// nothing of the message.
    pub fn describe(&self, prepared: &Prepared) -> String {
        match &prepared.verdict {
            Verdict::Deliver(route) => {
                let names = route.iter().map(|leg| self.sink_names[leg.target].as_str());
                let names = names.collect::<Vec<_>>().join(", ");
                if prepared.record.is_replaced() {
                    format!("stored in {names}, decoded or transformed")
                } else {
                    format!("stored in {names}")
                }
            }
            Verdict::Ignore => "ignored: it matches no route".into(),
            Verdict::Filter(reason) => format!("filtered: {reason}"),
            Verdict::Reject(rejection) => format!("rejected: {}", rejection.reason),
            Verdict::Withhold(reason) => format!("kept waiting: {reason}"),
        }
    }
}

/// Only the stages that give a message the metadata which a signature covers. They need no key.
pub(crate) fn labelling_stages(config: &PipelineConfig) -> Result<Stages, Reason> {
    let settings = StageSettings {
        decode: &[],
        transform: &off()?,
        ..config.stages()
    };
    unchecked_stages(settings, Router::single())
}

/// Leaves out the checks and the encryption, whose keys an auditor or a publisher may not have.
fn unchecked_stages(settings: StageSettings<'_>, router: Router) -> Result<Stages, Reason> {
    let settings = StageSettings {
        message_authenticity: &off()?,
        encryption: &off()?,
        size_policy: &off()?,
        pre_sink_policy: &off()?,
        custody: &off()?,
        ..settings
    };
    Stages::new(settings, router, Arc::default())
}

fn off<T: Setting>() -> Result<T, Reason> {
    T::from_json("{}").map_err(|errors| errors.0.join("; ").into())
}
