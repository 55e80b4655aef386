//! `prometheus-textfile` and `prometheus-http`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyper::StatusCode;
use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;
use tokio::signal::unix::{SignalKind, signal};

use super::{Export, Failure, Output, block_on, say};
use crate::files;
use crate::policy::Policy;
use crate::server::{Page, Server};

const TEXTFILE: &str = "Prometheus textfile";
const ENDPOINT: &str = "Prometheus HTTP endpoint";

#[derive(Debug, clap::Args)]
pub struct Textfile {
    #[command(flatten)]
    export: Export,
    #[command(flatten)]
    output: Output,
}

impl Textfile {
    pub(super) fn run(mut self) -> Result<(), Failure> {
        let policy = self.export.policy.load()?;
        // The file is written even so, to take back what it shared before.
        let text = if policy.enabled && policy.prometheus.enabled {
            render(&self.export, &policy)?
        } else {
            "# nats-sinks Prometheus export disabled by observability policy\n".into()
        };
        if let (None, Some(path)) = (&self.output.output, &policy.prometheus.output_file) {
            let path = expand_home(path, "prometheus.output_file");
            self.output.output = Some(path.map_err(|problem| Failure::new(TEXTFILE, problem))?);
        }
        self.output
            .deliver(&text, self.export.dry_run, TEXTFILE, files::EVERYONE)
    }
}

fn render(export: &Export, policy: &Policy) -> Result<String, Failure> {
    let settings = &policy.prometheus;
    let stale_after = settings.stale_after_seconds.map(|limit| limit.get());
    Ok(settings.text(&export.approve(policy, stale_after)?))
}

/// On failure, what a scraper may see and what only the operator may.
fn scrape(export: &Export, policy: &Policy) -> Result<String, (&'static str, Failure)> {
    let unsafe_text = "# nats-sinks Prometheus endpoint could not render metrics safely";
    match render(export, policy) {
        Ok(text) if text.len() <= policy.prometheus.http_endpoint.response_max_bytes.usize() => {
            Ok(text)
        }
        Ok(_) => Err((
            unsafe_text,
            Failure::new(ENDPOINT, "the text exceeds response_max_bytes"),
        )),
        Err(stale) if stale.exit_code == 3 => {
            Err(("# nats-sinks metrics snapshot is stale", stale))
        }
        Err(failure) => Err((unsafe_text, failure)),
    }
}

pub(super) fn serve(export: Export) -> Result<(), Failure> {
    let policy = export.policy.load()?;
    let settings = policy.prometheus.http_endpoint.clone();
    if !(policy.enabled && settings.enabled) {
        let problem = "it is disabled by observability policy; set enabled and prometheus.http_endpoint.enabled";
        return Err(Failure::new(ENDPOINT, problem));
    }
    if export.dry_run {
        return match scrape(&export, &policy) {
            Ok(text) => say(text.trim_end()),
            Err((text, failure)) => say(text).and(Err(Failure {
                exit_code: 3,
                ..failure
            })),
        };
    }
    let is_failing = AtomicBool::new(false);
    let site = move |path: &str| {
        let is_ours = path == &*policy.prometheus.http_endpoint.path;
        let scraped = is_ours.then(|| scrape(&export, &policy))?;
        let was_failing = is_failing.swap(scraped.is_err(), Relaxed);
        Some(match scraped {
            Ok(text) => Page::metrics(text),
            Err((text, failure)) => {
                if !was_failing {
                    failure.report();
                }
                Page::plain(StatusCode::SERVICE_UNAVAILABLE, text)
            }
        })
    };
    let serve = async {
        let catch = |kind| signal(kind).map_err(Reason::new);
        let mut terminate = catch(SignalKind::terminate())?;
        let mut interrupt = catch(SignalKind::interrupt())?;
        let mut hangup = catch(SignalKind::hangup())?;
        let host = settings.host.trim_matches(['[', ']']);
        let port = settings.port.get() as u16;
        let server = Server::start(
            (host, port),
            settings.request_timeout_seconds.seconds(),
            site,
        )
        .map_err(|error| format!("cannot listen at {host}:{port}: {error}"))?;
        // The endpoint is of use whether or not anybody reads this.
        drop(say(format_args!(
            "Serving Prometheus metrics at http://{}{}",
            server.address, settings.path
        )));
        loop {
            tokio::select! {
                _ = terminate.recv() => return Ok(()),
                _ = interrupt.recv() => return Ok(()),
                _ = hangup.recv() => drop(say("SIGHUP is ignored; restart to read the policy anew")),
            }
        }
    };
    block_on(serve).map_err(|reason| Failure::new(ENDPOINT, reason))
}
