//! The program `nats-sink-observe`. It runs apart from the worker, so it cannot hold up a delivery.

mod export;
mod monitoring;
mod policies;
mod prometheus;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use nats_sink_model::config::ConfigErrors;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;

use self::export::Export;
use crate::policy::Policy;
use crate::{Completion, console, files};

/// Gives the effective form of a worker's config file.
pub type ReadConfig = fn(&Path) -> Result<Json, ConfigErrors>;

/// Shares the metrics of nats-sink that a policy approves.
#[derive(Debug, Parser)]
#[command(
    name = "nats-sink-observe",
    arg_required_else_help = true,
    args_override_self = true,
    after_help = "Exit status: 2 for bad usage, a bad policy or a bad snapshot, 3 for a stale snapshot or a failed export."
)]
struct Arguments {
    /// Print the version
    #[arg(long)]
    version: bool,
    #[command(flatten)]
    completion: Completion,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Write a policy that shares nothing, from a worker's config
    InitPrometheusPolicy(policies::Init),
    /// Check a policy
    ValidatePolicy(PolicyFile),
    /// Print a policy with its defaults
    ShowEffectivePolicy(policies::Show),
    /// List the metrics that a policy can allow
    ListMetrics(policies::ListMetrics),
    /// List a policy's subject hints
    ListSubjects(policies::ListSubjects),
    /// Write approved metrics for node_exporter's textfile collector
    PrometheusTextfile(prometheus::Textfile),
    /// Serve approved metrics for Prometheus to scrape
    PrometheusHttp(Export),
    /// Send approved metrics to an OpenTelemetry collector
    OtlpExport(Export),
    /// Send approved metrics to Elastic Observability
    ElasticExport(Export),
    /// Print a Grafana Alloy config that receives grafana-alloy-export
    GrafanaAlloyConfig(PolicyFile),
    /// Send approved metrics to Grafana Alloy
    GrafanaAlloyExport(Export),
    /// Send approved metrics to Splunk's HTTP Event Collector
    SplunkHecExport(Export),
    /// Send approved metrics to StatsD
    StatsdExport(Export),
    /// Send approved metrics to a Datadog Agent
    DatadogExport(Export),
    /// Send approved metrics to OCI Monitoring
    OciMonitoringExport(Export),
    /// Send approved metrics to Amazon CloudWatch
    CloudwatchExport(Export),
    /// Send approved metrics to Azure Monitor
    AzureMonitorExport(Export),
    /// Send approved metrics to syslog
    SyslogExport(Export),
    /// Read approved fields from the NATS server's monitoring port
    NatsMonitoringPoll(monitoring::Poll),
    /// Turn what nats-monitoring-poll wrote into Prometheus text
    NatsMonitoringPrometheus(monitoring::Render),
}

#[derive(Debug, clap::Args)]
struct PolicyFile {
    /// The sharing policy, a JSON or YAML file
    policy_file: PathBuf,
}

impl PolicyFile {
    fn load(&self) -> Result<Policy, Failure> {
        Policy::load(&self.policy_file)
            .map_err(|errors| Failure::each("Observability policy", errors))
    }
}

/// Where a command's text goes.
#[derive(Debug, clap::Args)]
struct Output {
    /// Write it to this file, in one step
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// Without a file, or in a dry run, it is printed.
    fn deliver(&self, text: &str, is_dry_run: bool, what: &str, mode: u32) -> Result<(), Failure> {
        let Some(path) = self.output.as_ref().filter(|_| !is_dry_run) else {
            return say(text.trim_end());
        };
        let shown = path.display();
        files::replace_with_mode(path, text, mode)
            .map_err(|error| Failure::new(what, format_args!("cannot write {shown}: {error}")))?;
        say(format_args!("Wrote {what}: {shown}"))
    }
}

#[derive(Debug)]
struct Failure {
    exit_code: u8,
    lines: Vec<String>,
}

impl Failure {
    fn new(topic: &str, problem: impl Display) -> Self {
        Self::each(topic, ConfigErrors(vec![problem.to_string()]))
    }

    fn each(topic: &str, errors: ConfigErrors) -> Self {
        let lines = errors
            .0
            .iter()
            .map(|line| format!("{topic} error: {}", Reason::new(line)));
        Self {
            exit_code: 2,
            lines: lines.collect(),
        }
    }

    /// The snapshot is stale, or the service did not take it.
    fn undelivered(line: Option<String>) -> Self {
        Self {
            exit_code: 3,
            lines: line.into_iter().collect(),
        }
    }

    fn report(&self) {
        for line in &self.lines {
            console::complain(line);
        }
    }
}

pub fn main(read_config: ReadConfig) -> ExitCode {
    match run(Arguments::parse(), read_config) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            failure.exit_code.into()
        }
    }
}

fn run(arguments: Arguments, read_config: ReadConfig) -> Result<(), Failure> {
    if arguments.version {
        return say(env!("CARGO_PKG_VERSION"));
    }
    let completion = arguments.completion.run(Arguments::command());
    if let Some(text) = completion.map_err(|reason| Failure::new("Completion", reason))? {
        return say(text);
    }
    match arguments
        .command
        .ok_or_else(|| Failure::new("Usage", "name a command"))?
    {
        Command::InitPrometheusPolicy(init) => init.run(read_config),
        Command::ValidatePolicy(file) => policies::validate(&file.load()?),
        Command::ShowEffectivePolicy(show) => show.run(),
        Command::ListMetrics(list) => list.run(),
        Command::ListSubjects(list) => list.run(),
        Command::PrometheusTextfile(textfile) => textfile.run(),
        Command::PrometheusHttp(export) => prometheus::serve(export),
        Command::OtlpExport(export) => export.run(|policy| &policy.otlp),
        Command::ElasticExport(export) => export.run(|policy| &policy.elastic),
        Command::GrafanaAlloyConfig(file) => policies::alloy_config(&file.load()?),
        Command::GrafanaAlloyExport(export) => export.run(|policy| &policy.grafana_alloy),
        Command::SplunkHecExport(export) => export.run(|policy| &policy.splunk_hec),
        Command::StatsdExport(export) => export.run(|policy| &policy.statsd),
        Command::DatadogExport(export) => export.run(|policy| &policy.datadog),
        Command::OciMonitoringExport(export) => export.run(|policy| &policy.oci_monitoring),
        Command::CloudwatchExport(export) => export.run(|policy| &policy.cloudwatch),
        Command::AzureMonitorExport(export) => export.run(|policy| &policy.azure_monitor),
        Command::SyslogExport(export) => export.run(|policy| &policy.syslog),
        Command::NatsMonitoringPoll(poll) => poll.run(),
        Command::NatsMonitoringPrometheus(render) => render.run(),
    }
}

fn say(text: impl Display) -> Result<(), Failure> {
    console::say(text).map_err(|error| Failure {
        exit_code: 1,
        ..Failure::new("Output", error)
    })
}

/// A name look-up that hangs does not keep the process alive.
fn block_on<T>(work: impl Future<Output = Result<T, Reason>>) -> Result<T, Reason> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Reason::new)?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
