//! A URI gives back its parts. A password that was not escaped is refused or read whole, so that no
//! piece of it is taken for a host, looked up and logged.

use nats_sink::probes::{Destination, SourceUri};
use nats_sink_model::config::Secret;
use nats_sink_sinks::probes::ServerUrl;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::draw::Draw;
use crate::{SECRET, Verdict, assert_fit_for_a_log};

struct Parts {
    user: String,
    password: String,
    host: &'static str,
    port: u16,
    /// The stream, or the database.
    name: String,
    is_escaped: bool,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let is_escaped = draw.one_in(2);
    // A % or an = would make it another URI that is just as sound.
    let mark = |draw: &mut Draw<'_>| draw.pick(&["1", "a", "/", "?", "#", "@", ":", "&", "[", "é"]);
    let start = if is_escaped {
        draw.text()
    } else {
        draw.up_to(4, mark).concat()
    };
    let parts = Parts {
        user: format!("u{}", draw.text()),
        password: format!("{start}{SECRET}"),
        host: draw.pick(&["localhost", "127.0.0.1", "[::1]"]),
        port: draw.any::<u16>().max(1),
        name: format!("n{}", draw.text()),
        is_escaped,
    };
    let password = if is_escaped {
        escaped(&parts.password)
    } else {
        parts.password.clone()
    };
    let (user, name) = (escaped(&parts.user), escaped(&parts.name));
    let server = format!("{user}:{password}@{}:{}", parts.host, parts.port);
    let is_source = draw.one_in(2);
    let uri = if is_source {
        format!("nats://{server}?stream={name}&batch_size=7")
    } else {
        let scheme = draw.pick(&["postgres", "mysql+pymysql"]);
        format!("{scheme}://{server}/{name}")
    };
    check_errors(&String::from_utf8_lossy(&draw.damaged(uri.as_bytes())));
    check_errors(&String::from_utf8_lossy(input));
    let is_read = if is_source {
        check_source(&uri, &parts)
    } else {
        check_destination(&uri, &parts)
    };
    assert!(is_read || !parts.is_escaped, "{uri}");
    if is_read { "read" } else { "refused" }
}

fn check_errors(uri: &str) {
    let errors = [
        uri.parse::<SourceUri>().err(),
        uri.parse::<Destination>().err(),
    ];
    for error in errors.iter().flatten() {
        assert_fit_for_a_log(error.as_str());
    }
}

fn check_source(uri: &str, parts: &Parts) -> bool {
    let Ok(source) = uri.parse::<SourceUri>() else {
        return false;
    };
    let shown = format!("{source:?}");
    assert!(!shown.contains(SECRET), "{uri}");
    assert!(
        shown.contains(&format!("stream: Some({:?})", parts.name)),
        "{uri}"
    );
    let config = source.nats_config("EVENTS").expect(uri);
    assert_eq!(
        config.url.as_str(),
        format!("nats://{}:{}", parts.host, parts.port),
        "{uri}"
    );
    assert_eq!(config.user.as_deref(), Some(&*parts.user), "{uri}");
    assert_eq!(
        config.password.as_ref().map(Secret::expose),
        Some(&*parts.password),
        "{uri}"
    );
    true
}

fn check_destination(uri: &str, parts: &Parts) -> bool {
    let Ok(destination) = uri.parse::<Destination>() else {
        return false;
    };
    assert!(!format!("{destination:?}").contains(SECRET), "{uri}");
    let url = ServerUrl::parse(uri).unwrap();
    assert_eq!(
        (&*url.host, url.port),
        (parts.host.trim_matches(['[', ']']), Some(parts.port)),
        "{uri}"
    );
    assert_eq!(
        (&url.user, &url.database),
        (&parts.user, &parts.name),
        "{uri}"
    );
    assert_eq!(
        url.password.as_ref().map(Secret::expose),
        Some(&*parts.password),
        "{uri}"
    );
    true
}
