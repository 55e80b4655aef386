//! `--source-uri`, with ingestr's parameters.

use std::str::FromStr;
use std::time::Duration;

use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_jetstream::connection::config::{Context, JetStreamName};
use nats_sink_jetstream::reading::ConsumerChoice;
use nats_sink_model::config::Secret;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, SubjectPattern};

use super::uri::{Uri, read_settings};

const TLS_FILES: [&str; 3] = ["tls_ca_file", "tls_cert_file", "tls_key_file"];

/// `nats://[user:password@]host[:port]?name=value&...`
#[derive(Clone, Debug)]
pub struct SourceUri {
    server: String,
    /// Settings of the `nats` section.
    login: Vec<(&'static str, Secret)>,
    /// Stands in for the two above.
    context: Option<Context>,
    pub(super) stream: Option<String>,
    pub(super) subject: Option<SubjectPattern>,
    durable: Option<String>,
    binds: bool,
    pub(super) batch_size: usize,
    pub(super) batch_timeout: Duration,
}

impl FromStr for SourceUri {
    type Err = Reason;

    fn from_str(text: &str) -> Result<Self, Reason> {
        let mut uri = Uri::parse(text)?;
        if !["nats", "tls"].contains(&uri.scheme.as_str()) {
            return Err("must start with nats:// or tls://".into());
        }
        // An unset shell variable leaves it empty, and every subject would then be drained.
        if uri.is_blank("subject") {
            return Err("subject is empty; give one, or leave it out to load all".into());
        }
        let login = match (uri.user.take(), uri.password.take()) {
            (token, None) => vec![("token", uri.take(&["token"]).or(token))],
            (user, password) => vec![
                ("user", user),
                ("password", password),
                ("token", uri.take(&["token"])),
            ],
        };
        let creds_file = uri.take(&["credentials", "creds", "credentials_file"]);
        let tls_files = TLS_FILES.map(|name| (name, uri.take(&[name])));
        let login = login.into_iter().chain([("creds_file", creds_file)]);
        let login = login.chain(tls_files);
        let durable = uri.take(&["durable"]);
        let consumer = uri.take(&["consumer", "consumer_name"]);
        let binds = uri.read(
            &["bind", "bind_consumer"],
            "true or false",
            |text| match text.trim().to_lowercase().as_str() {
                "1" | "true" | "yes" => Some(true),
                "0" | "false" | "no" => Some(false),
                _ => None,
            },
        )?;
        let batch_size = uri.read(&["batch_size"], "a whole number above 0", |text| {
            text.parse().ok().filter(|size| *size > 0)
        })?;
        let batch_timeout =
            uri.read(&["batch_timeout"], "seconds, from 0.001 to 86400", |text| {
                let seconds = text
                    .parse()
                    .ok()
                    .filter(|seconds| (1e-3..=86_400.0).contains(seconds));
                seconds.map(Duration::from_secs_f64)
            })?;
        let source = Self {
            server: format!("{}://{}:{}", uri.scheme, uri.host, uri.port.unwrap_or(4222)),
            login: login
                .filter_map(|(name, value)| Some((name, Secret::new(value?))))
                .collect(),
            context: None,
            stream: uri.take(&["stream"]),
            subject: uri.read(&["subject"], "a subject, such as events.>", |text| {
                SubjectPattern::new(text).ok()
            })?,
            binds: binds == Some(true) || (durable.is_none() && consumer.is_some()),
            durable: durable.or(consumer),
            batch_size: batch_size.unwrap_or(3000),
            batch_timeout: batch_timeout.unwrap_or(Duration::from_secs(5)),
        };
        uri.refuse_the_rest().map(|()| source)
    }
}

impl SourceUri {
    /// With the context's servers and login in place of its own.
    pub(crate) fn through(mut self, context: Context) -> Result<Self, Reason> {
        if !self.login.is_empty() {
            return Err(
                "--source-uri must hold no login or TLS file, because --context gives them".into(),
            );
        }
        self.context = Some(context);
        Ok(self)
    }

    pub(super) fn names_consumer(&self) -> bool {
        self.durable.is_some()
    }

    #[doc(hidden)]
    pub fn nats_config(&self, stream: &str) -> Result<NatsConfig, Reason> {
        JetStreamName::new(stream).map_err(|rule| format!("--source-table {rule}"))?;
        let login = self.login.iter();
        let login = Json::object(login.map(|(name, value)| (*name, value.expose().into())));
        let (flag, server) = match &self.context {
            Some(context) => ("--context", Json::object(context.settings())),
            None => ("--source-uri", login.with("url", self.server.as_str())),
        };
        let settings = server
            .with("name", "nats-sink ingest")
            .with("stream", stream)
            .with("consumer", "unused")
            .with("subject", ">")
            // A frozen server is given up after a minute, where the default takes six.
            .with("ping_interval_seconds", 20_u64);
        read_settings(&settings).map_err(|problem| format!("{flag}: {problem}").into())
    }

    /// The consumer of a streaming run.
    pub(super) fn durable(&self, stream: &str) -> Result<ConsumerChoice, Reason> {
        let name = match &self.durable {
            Some(name) => name.clone(),
            None if self.binds => {
                return Err("--source-uri: bind needs the consumer's name in durable".into());
            }
            None => format!("ingestr_{}", stream.replace(['.', '-', '/', '>', '*'], "_")),
        };
        JetStreamName::new(&name).map_err(|rule| format!("--source-uri: the consumer {rule}"))?;
        Ok(if self.binds {
            ConsumerChoice::Existing(name)
        } else {
            ConsumerChoice::Durable(name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(query: &str) -> Result<SourceUri, Reason> {
        format!("nats://localhost?{query}").parse()
    }

    #[test]
    fn the_consumer_is_chosen_as_ingestr_chooses_it() {
        use ConsumerChoice::{Durable, Existing};
        for (query, choice) in [
            ("durable=", Durable("ingestr_MY_EVENTS".into())),
            ("durable=a&consumer=b", Durable("a".into())),
            ("durable=a&bind_consumer=+YES", Existing("a".into())),
            (
                "consumer_name=c&consumer=b&bind=false",
                Existing("b".into()),
            ),
        ] {
            assert_eq!(parsed(query).unwrap().durable("MY-EVENTS"), Ok(choice));
        }
        assert!(parsed("bind=1").unwrap().durable("EVENTS").is_err());
    }

    #[test]
    fn batches_have_ingestrs_defaults_and_a_bad_value_is_named() {
        let uri = parsed("subject=events.>").unwrap();
        assert_eq!((uri.batch_size, uri.batch_timeout.as_secs()), (3000, 5));
        assert_eq!(uri.subject.unwrap().as_str(), "events.>");
        let uri = parsed("batch_size=7&batch_timeout=0.25").unwrap();
        assert_eq!((uri.batch_size, uri.batch_timeout.as_millis()), (7, 250));
        for query in [
            "batch_size=0",
            "batch_timeout=5s",
            "batch_timeout=NaN",
            "bind=maybe",
            "subjects=a",
            "Subject=",
            "subject=",
            "subject=a&subject=b",
        ] {
            let name = query.split('=').next().unwrap();
            assert!(
                parsed(query).unwrap_err().as_str().contains(name),
                "{query}"
            );
        }
    }

    #[test]
    fn a_login_is_decoded_and_never_printed() {
        let uri: SourceUri = "nats://me:p%40ss+@[::1]:5".parse().unwrap();
        assert!(!format!("{uri:?}").contains("ss+"));
        let config = uri.nats_config("EVENTS").unwrap();
        assert_eq!(config.url.as_str(), "nats://[::1]:5");
        assert_eq!(config.password.unwrap().expose(), "p@ss+");
        let config = |query| parsed(query).unwrap().nats_config("EVENTS").unwrap();
        assert_eq!(config("token=t").token.unwrap().expose(), "t");
        assert_eq!(config("creds=/a").creds_file.unwrap().0.as_str(), "/a");
    }
}
