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
    /// The names that were asked for.
    known: Vec<&'static str>,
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
        if !matches!(url.path(), "" | "/") {
            return Err("must have no path; a subject goes in ?subject=".into());
        }
        Ok(Self {
            scheme: url.scheme().to_owned(),
            user: decoded(url.username()),
            password: url.password().and_then(decoded),
            host: host.ok_or("must name a host")?.to_owned(),
            port: url.port(),
            parameters: url.query_pairs().into_owned().collect(),
            known: Vec::new(),
        })
    }

    /// The value of a parameter, under the first of its names that has one.
    pub fn take(&mut self, names: &[&'static str]) -> Option<String> {
        self.known.extend(names);
        names
            .iter()
            .find_map(|name| self.values(name).next())
            .cloned()
    }

    /// True if the parameter is given, but with no value.
    pub fn is_blank(&self, name: &str) -> bool {
        self.parameters.iter().any(|(given, _)| given == name) && self.values(name).next().is_none()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &String> {
        let given = self
            .parameters
            .iter()
            .filter(move |(given, _)| given == name);
        given
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
    }

    pub fn read<T>(
        &mut self,
        names: &[&'static str],
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Reason> {
        let refusal = || format!("{} must be {expected}", names[0]).into();
        let value = self.take(names);
        value
            .map(|text| parse(&text).ok_or_else(refusal))
            .transpose()
    }

    /// A parameter that is passed over may be the one that was to select the messages.
    pub fn refuse_the_rest(&self) -> Result<(), Reason> {
        for (name, value) in &self.parameters {
            if !self.known.contains(&name.as_str()) {
                // After an unescaped &, the rest of a secret passes for a name.
                let is_word = name
                    .chars()
                    .all(|it| it.is_ascii_alphabetic() || "_-".contains(it));
                let shown = if is_word { name } else { "..." };
                return Err(Reason::new(format_args!(
                    "has the unknown parameter \"{shown:.32}\"; it takes {}",
                    self.known.join(", ")
                )));
            }
            if !value.is_empty() && self.values(name).any(|other| other != value) {
                return Err(format!("has two values for {name}, and takes only one").into());
            }
        }
        Ok(())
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
