//! The parts of a server's URI. No error here quotes a value.

use std::borrow::Cow;

use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use percent_encoding::percent_decode_str;
use url::Url;

/// The address of a server, decoded. An empty part counts as absent.
pub(super) struct Uri {
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: Option<u16>,
    parameters: Vec<(String, String)>,
}

fn decoded(text: &str) -> Option<String> {
    let text = percent_decode_str(text).decode_utf8_lossy();
    (!text.is_empty()).then(|| text.into_owned())
}

impl Uri {
    pub fn parse(text: &str) -> Result<Self, Reason> {
        const ADVICE: &str = "In a password or a parameter, write / ? and # as %2F, %3F and %23";
        let url = Url::parse(text).map_err(|error| format!("is not a URI: {error}. {ADVICE}"))?;
        // Such a mark ends the address early, and the start of a secret would pass for the host.
        let is_cut = |(name, _): (Cow<'_, str>, _)| name.contains('@');
        if url.fragment().is_some() || url.path().contains('@') || url.query_pairs().any(is_cut) {
            return Err(format!("has a # or an @ out of place. {ADVICE}").into());
        }
        let host = url.host_str().filter(|host| !host.is_empty());
        let parameters = url.query_pairs().into_owned();
        Ok(Self {
            scheme: url.scheme().to_owned(),
            user: decoded(url.username()),
            password: url.password().and_then(decoded),
            host: host.ok_or("must name a host")?.to_owned(),
            port: url.port(),
            parameters: parameters.filter(|(_, value)| !value.is_empty()).collect(),
        })
    }

    /// Removes a parameter under the first of its names that is there. Its other values are left.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let place_of = |name: &&str| self.parameters.iter().position(|(given, _)| given == name);
        let place = names.iter().find_map(place_of)?;
        Some(self.parameters.remove(place).1)
    }

    pub fn read<T>(
        &mut self,
        names: &[&str],
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Reason> {
        let refusal = || format!("{} must be {expected}", names[0]).into();
        let value = self.take(names);
        value
            .map(|text| parse(&text).ok_or_else(refusal))
            .transpose()
    }

    pub fn parameters_left(&self) -> Vec<String> {
        self.parameters
            .iter()
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// Reads settings that were put together from the command line, under the rules of a config.
pub(super) fn read_settings<S: Setting>(settings: &Json) -> Result<S, String> {
    let mut reader = nats_sink_model::config::Reader::default();
    match S::read(settings, &mut reader) {
        Some(read) if reader.faults.is_empty() => Ok(read),
        _ => {
            let faults = reader.faults.iter();
            let lines: Vec<_> = faults
                .map(|fault| format!("{} {}", fault.path, fault.message))
                .collect();
            Err(lines.join("; "))
        }
    }
}
