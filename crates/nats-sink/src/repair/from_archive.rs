//! Opens the archive that a command line names.

use std::path::Path;
use std::sync::Arc;

use nats_sink_model::config::{ConfigErrors, Document};
use nats_sink_model::json_object;
use nats_sink_model::record::Reason;
use nats_sink_storage::archive::{Archive, ArchiveSource};
use nats_sink_storage::read_back::Keys;

use crate::config::Config;

pub struct OpenedArchive {
    pub url: String,
    /// As [`Archive::place`].
    pub place: String,
    pub source: Arc<dyn ArchiveSource>,
}

/// `argument` is a URL, a folder, or a config whose sink is the archive. A config's keys are added
/// to `keys`. It touches nothing of the archive.
pub fn open(argument: &str, keys: Keys) -> Result<OpenedArchive, Reason> {
    require_something_at(argument)?;
    let path = Path::new(argument);
    if argument.contains("://") {
        at_url(argument, keys)
    } else if path.is_file() {
        of_config(path, keys)
    } else {
        let folder = path.canonicalize().map_err(Reason::new)?;
        let folder = folder.display().to_string().replace('%', "%25");
        at_url(&format!("file://{folder}"), keys)
    }
}

pub fn require_something_at(argument: &str) -> Result<(), Reason> {
    if argument.contains("://") || Path::new(argument).exists() {
        return Ok(());
    }
    Err(Reason::new(format_args!(
        "the archive must be a URL such as file:///data/orders, a folder, or a config whose \
         sink it is, and there is nothing at {argument}"
    )))
}

fn at_url(url: &str, keys: Keys) -> Result<OpenedArchive, Reason> {
    let lacking = "this build reads no archive: build nats-sink with the Cargo feature `archive`";
    let spec = nats_sink_sinks::find("archive").ok_or(lacking)?;
    let section = json_object! { "url": url }.to_string();
    let document = Document::parse("the archive", section.as_bytes()).map_err(in_one_line)?;
    let (config, _) = document.read_with(spec.read).map_err(in_one_line)?;
    opened(config.facts().archive.ok_or(lacking)?, keys)
}

fn of_config(path: &Path, mut keys: Keys) -> Result<OpenedArchive, Reason> {
    let config = Config::load(path).map_err(in_one_line)?.pipeline;
    // A key that is not at hand is asked for by name where the archive needs it.
    drop(keys.add_configured(&config.encryption));
    let sinks = config.destinations.active();
    let archives = sinks.iter().filter_map(|sink| sink.config.facts().archive);
    match archives.collect::<Vec<_>>()[..] {
        [archive] => opened(archive, keys),
        ref archives => Err(Reason::new(format_args!(
            "{} writes to {} archives; give a config that writes to exactly one, or a URL",
            path.display(),
            archives.len()
        ))),
    }
}

fn opened(archive: &dyn Archive, keys: Keys) -> Result<OpenedArchive, Reason> {
    Ok(OpenedArchive {
        url: archive.url(),
        place: archive.place(),
        source: archive.source(keys)?,
    })
}

fn in_one_line(errors: ConfigErrors) -> Reason {
    errors.0.join("; ").into()
}
