//! Declares an exporter's section of the policy, with the settings that all of them have.

macro_rules! exporter_section {
    ($name:ident, timeout $timeout:literal, { $($fields:tt)* } check = $check:expr) => {
        nats_sink_model::section! {
            pub struct $name {
                enabled: bool = false,
                $($fields)*
                timeout_seconds: nats_sink_model::config::PositiveFloat<60> = $timeout,
                max_retries: nats_sink_model::config::Int<0, 10> = 0,
                retry_backoff_seconds: nats_sink_model::config::Float<0, 60> = 0.25,
                stale_after_seconds: Option<nats_sink_model::config::PositiveFloat<86_400>> =
                    nats_sink_model::config::NULL,
            }
            check = $check
        }

        impl $crate::export::Section for $name {
            fn common(&self) -> $crate::export::Common {
                $crate::export::Common {
                    is_enabled: self.enabled,
                    stale_after_seconds: self.stale_after_seconds.map(|limit| limit.get()),
                    timeout: self.timeout_seconds.seconds(),
                    retries: self.max_retries.u64(),
                    backoff: self.retry_backoff_seconds.seconds(),
                }
            }
        }
    };
}

/// The same, with the settings of a socket.
macro_rules! datagram_section {
    ($name:ident, port $port:literal, { $($fields:tt)* } $(check = $check:expr)?) => {
        $crate::export::exporter_section! {
            $name, timeout 1.0, {
                transport: $crate::export::Transport = "udp",
                host: $crate::policy::text::HostName = "127.0.0.1",
                port: nats_sink_model::config::Int<1, 65_535> = $port,
                socket_path: Option<$crate::policy::text::FilePath> = nats_sink_model::config::NULL,
                $($fields)*
            }
            check = |section: &mut $name, reader: &mut nats_sink_model::config::Reader| {
                if let (true, Err(_)) = (section.enabled, section.socket()) {
                    reader.fault("socket_path", "is required when transport is \"unixgram\"");
                }
                $($check(section, reader);)?
            }
        }

        impl $name {
            fn socket(&self) -> Result<$crate::export::Socket, &'static str> {
                use $crate::export::{Socket, Transport};
                match (self.transport, &self.socket_path) {
                    (Transport::Udp, _) => Ok(Socket::Udp(self.host.to_string(), self.port.get() as u16)),
                    (Transport::Unixgram, Some(path)) => Ok(Socket::Unix(path.to_string())),
                    (Transport::Unixgram, None) => Err("socket_path is not set"),
                }
            }
        }
    };
}

pub(crate) use {datagram_section, exporter_section};
