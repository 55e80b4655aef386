//! The `metrics` section.

use crate::config::setting::{First, Shape};
use crate::config::{Float, NULL, PositiveFloat};

crate::text! {
    /// What stands before a metric's name in Prometheus text.
    pub struct Namespace = |text| {
        let (text, shape) = (text.trim(), Shape::new(First::Any, "_:", usize::MAX));
        if shape.fits(text) && !text.starts_with(|first: char| first.is_ascii_digit()) {
            Ok(text.to_owned())
        } else {
            Err("must be letters, digits, `_` and `:`, and not start with a digit".into())
        }
    }
}

crate::text! {
    /// Where the snapshot goes.
    pub struct SnapshotPath = |text| match text.trim() {
        path if path.is_empty() || path.contains(['\0', '\r', '\n']) => {
            Err("must be a path: not blank, and with no line break or NUL".into())
        }
        path => Ok(path.to_owned()),
    }
}

crate::text! {
    /// `HOST:PORT`. With no host, every IPv4 interface.
    pub struct ListenAddress = |text| match text.trim().rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && !host.contains(['/', ' ']) => {
            Ok(format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { host }))
        }
        _ => Err("must be HOST:PORT, such as 127.0.0.1:9464".into()),
    }
}

/// For `--listen`.
impl std::str::FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text)
    }
}

crate::section! {
    /// What the worker reports about itself.
    pub struct MetricsConfig {
        /// Whether to write `snapshot_file`.
        enabled: bool = false,
        /// The prefix of metric names in Prometheus text.
        namespace: Namespace = "nats_sinks",
        /// The JSON file that `nats-sink-metrics` reads.
        snapshot_file: Option<SnapshotPath> = NULL,
        /// Whether to measure the age of the events that are stored.
        event_freshness_enabled: bool = true,
        /// The age above which an event counts as stale. With null, none does.
        event_stale_after_seconds: Option<Float<0, 31_536_000>> = 300.0,
        /// How far ahead an event may be dated before it counts as coming from the future.
        event_future_skew_tolerance_seconds: Float<0, 86_400> = 5.0,
        /// Where to serve `/metrics`, `/healthz` and `/readyz`, such as `127.0.0.1:9464`. It does
        /// not need `enabled`.
        listen: Option<ListenAddress> = NULL,
        /// How long messages may wait with none settled before `/readyz` fails.
        stalled_after_seconds: PositiveFloat<86_400> = 60.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_trimmed_and_must_suit_prometheus() {
        assert_eq!(Namespace::new(" :a_1\n").unwrap().as_str(), ":a_1");
        for text in ["", " ", "1a", "a-b", "a b", "é"] {
            assert!(Namespace::new(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_listen_address_needs_a_port() {
        assert_eq!(ListenAddress::new(":80").unwrap().as_str(), "0.0.0.0:80");
        assert_eq!(ListenAddress::new("[::1]:0").unwrap().as_str(), "[::1]:0");
        for text in ["", "9464", "localhost", "a:65536", "http://a:1"] {
            assert!(ListenAddress::new(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_snapshot_path_is_trimmed_and_on_one_line() {
        assert_eq!(SnapshotPath::new(" a b\n").unwrap().as_str(), "a b");
        for text in ["", " ", "a\nb", "a\rb", "a\0b"] {
            assert!(SnapshotPath::new(text).is_err(), "{text:?}");
        }
    }
}
