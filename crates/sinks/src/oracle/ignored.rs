//! Settings that would leave a connection less secure than its config lets one think.

use std::panic::catch_unwind;

use nats_sink_model::config::Reader;
use nats_sink_model::record::Reason;
use nats_sink_storage::sql::address::is_loopback;
use oracledb::ErrorKind;

use super::OracleSection;

const CERTIFICATE: &str = "the driver cannot check ssl_server_cert_dn. Remove it; the certificate \
                           is still checked against the host's name";
const PROXY: &str = "the driver cannot use https_proxy, and would connect directly. Remove it, or \
                     connect through a tunnel";
const NO_MATCH: &str = "the driver cannot turn ssl_server_dn_match off. Remove it, and connect by \
                        a host name that the certificate has";
const WALLET: &str = "the driver takes no wallet_location or my_wallet_directory from there. Give \
                      the folder as the sink's wallet_location";
const PROTOCOL: &str = "the driver would use plain TCP for any protocol but tcps, in lower case";
const IN_CLEAR: &str = "it would send rows over the network without TLS. Use tcps://host:port/service \
                        or PROTOCOL=tcps, or set ssl_disabled to true";

/// Whether a descriptor, as the driver spells it, has plain TCP to another machine.
fn leaves_in_clear(descriptor: &str) -> bool {
    let addresses = descriptor.split("(PROTOCOL=tcp)(HOST=").skip(1);
    let mut hosts = addresses.filter_map(|rest| rest.split(')').next());
    hosts.any(|host| !is_loopback(host))
}

impl OracleSection {
    /// The driver's settings as far as they say where the database is. It may read `tnsnames.ora`.
    pub(super) fn address(&self) -> Result<oracledb::Config, String> {
        // The driver knows TLS only by the lower-case name.
        let dsn = match self.dsn.trim().split_once("://") {
            Some((scheme, rest)) if !scheme.starts_with('(') => {
                format!("{}://{rest}", scheme.to_ascii_lowercase())
            }
            _ => self.dsn.trim().to_owned(),
        };
        let mut config = oracledb::Config::default();
        if let Some(folder) = &self.config_dir {
            config = config.set_config_dir(folder);
        }
        // The driver's own words would repeat the text, in which people do put passwords.
        let forms = "must be host:port/service, a connect descriptor, or an alias from the \
                     tnsnames.ora in config_dir";
        let parsed = catch_unwind(move || config.set_connect_string(&dsn));
        parsed
            .map_err(|_| forms)?
            .map_err(|error| match error.kind() {
                ErrorKind::StreamOperation => format!("{forms}, which cannot be read: {error}"),
                _ => forms.to_owned(),
            })
    }

    /// Each security setting that would have no effect, and why.
    fn ignored(&self) -> Vec<(&'static str, &'static str)> {
        let descriptor = self.address().map(|it| it.get_connect_descriptor());
        let mut text = format!("{} {}", self.dsn, descriptor.as_deref().unwrap_or_default());
        text.retain(|character| !character.is_whitespace());
        let lower = text.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        let uses_tls = has(&["protocol=tcps", "tcps://"]);
        // The driver leaves the setting out of a descriptor in which it is off.
        let match_is_off =
            text.contains("(SECURITY=)") || has(&["dn_match=no", "dn_match=off", "dn_match=false"]);
        let names_wallet = has(&["wallet_location=", "my_wallet_directory="]);
        let descriptor = descriptor.unwrap_or_default();
        let mut protocols = descriptor.split("(PROTOCOL=").skip(1);
        let is_odd = protocols.any(|it| !it.starts_with("tcp)") && !it.starts_with("tcps)"));
        let unmatched = uses_tls && self.ssl_server_dn_match == Some(false);
        let names_certificate = self.ssl_server_cert_dn.is_some();
        let lacks_wallet = names_wallet && self.wallet_location.is_none();
        let is_in_clear = leaves_in_clear(&descriptor) && !self.ssl_disabled;
        let found = [
            (names_certificate, "ssl_server_cert_dn", CERTIFICATE),
            (self.https_proxy.is_some(), "https_proxy", PROXY),
            (unmatched, "ssl_server_dn_match", NO_MATCH),
            (has(&["ssl_server_cert_dn="]), "dsn", CERTIFICATE),
            (has(&["https_proxy="]), "dsn", PROXY),
            (uses_tls && match_is_off, "dsn", NO_MATCH),
            (lacks_wallet, "dsn", WALLET),
            (is_odd, "dsn", PROTOCOL),
            (is_in_clear, "dsn", IN_CLEAR),
        ];
        let found = found.into_iter().filter(|(applies, ..)| *applies);
        found.map(|(_, field, why)| (field, why)).collect()
    }

    pub(super) fn warn_of_ignored(&self, reader: &mut Reader) {
        for (field, why) in self.ignored() {
            reader.warn(field, format!("the sink will not start, because {why}"));
        }
        if !self.dsn.contains('(') && self.dsn.contains('?') {
            let advice = "the driver reads nothing after the `?`; use a connect descriptor, or \
                          the sink's own settings";
            reader.warn("dsn", advice);
        }
    }

    pub(super) fn refuse_ignored(&self) -> Result<(), Reason> {
        match self.ignored().first() {
            Some((field, why)) => Err(Reason::new(format_args!("sink.{field}: {why}"))),
            None => Ok(()),
        }
    }
}
