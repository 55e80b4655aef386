//! The settings of the `coherence` sink.

use nats_sink_model::config::{Float, Int, NULL, PositiveFloat, Reader};
use nats_sink_model::record::PayloadMode;
use nats_sink_model::{choice, section, text};

use nats_sink_model::config::setting::{First, Mode, Shape, plain};
use nats_sink_net::endpoint::HostPort;
use nats_sink_storage::keyed::{
    Documents, DuplicatePolicy, Durability, KeyPrefix, KeyStrategy, Limit,
};

section! {
    /// Stores each record as an entry in an Oracle Coherence cache or map.
    pub struct CoherenceConfig {
        /// Selects this sink.
        r#type: String = "coherence",
        /// The gRPC proxy, as `host:port`.
        address: HostPort = "127.0.0.1:1408",
        /// The scope that the cache is in. Empty text is the default scope.
        scope: Scope = "",
        /// The name of the cache or map.
        cache_name: CacheName = "nats_sinks_events",
        /// Whether it is a cache, whose entries can expire, or a map.
        storage: Storage = "cache",
        /// The format of keys and values.
        serializer: Serializer = "json",
        /// What an entry's key stands for.
        key_strategy: KeyStrategy = "idempotency_key",
        /// The start of every key.
        key_prefix: Option<KeyPrefix> = NULL,
        /// Whether an entry that exists is kept, is replaced, or makes the message fail.
        duplicate_policy: DuplicatePolicy = "skip_existing",
        /// How a payload that is not JSON is stored.
        payload_mode: PayloadMode = "json_or_envelope",
        /// How long an entry lives. Only for a cache.
        ttl_seconds: Option<Int<1, 31_536_000>> = NULL,
        /// The longest key, with its prefix.
        max_key_bytes: Int<64, 4096> = 512,
        /// The largest value.
        max_value_bytes: Int<1, 16_777_216> = 1_048_576,
        /// How long one request may take.
        request_timeout_seconds: PositiveFloat<300> = 10.0,
        /// How long to wait for the first connection.
        ready_timeout_seconds: Float<0, 300> = 30.0,
        /// How long to wait for a lost connection to come back.
        session_disconnect_seconds: Float<0, 300> = 30.0,
        /// States that you trust the cluster to keep what it has accepted. It changes nothing.
        durability: Durability = "operator_confirmed",
    }
    check = |config: &mut CoherenceConfig, reader: &mut Reader| {
        let storage = Mode::new("storage", config.storage);
        storage.allows(Storage::Cache, "ttl_seconds", &config.ttl_seconds, reader);
        config.documents().warn_if_no_key_fits(reader);
    }
}

impl CoherenceConfig {
    pub(super) fn documents(&self) -> Documents {
        Documents {
            schema: "nats_sinks.coherence.event.v1",
            strategy: self.key_strategy,
            prefix: self.key_prefix.clone(),
            payload_mode: self.payload_mode,
            key_limit: Limit::new(self.max_key_bytes.usize(), "max_key_bytes"),
            value_limit: Limit::new(self.max_value_bytes.usize(), "max_value_bytes"),
        }
    }
}

choice! {
    pub enum Storage { Cache = "cache", Map = "map" }
}

choice! {
    pub enum Serializer { Json = "json" }
}

text! {
    pub struct Scope = |text| match text {
        "" => Ok(String::new()),
        _ => plain(text, 128),
    }
}

text! {
    pub struct CacheName = |text| Shape::new(First::LetterOrDigit, "._-", 128).check(text)
}
