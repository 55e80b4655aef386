//! The settings of the `s3` sink.

use std::net::Ipv4Addr;

use nats_sink_model::backoff::{BackoffMode, Jitter};
use nats_sink_model::config::setting::{First, Letters, Plain, ProfileName, Shape, UpperEnvName};
use nats_sink_model::config::{
    Float, Int, Map, NULL, PositiveFloat, Reader, Setting, empty_object,
};
use nats_sink_model::json::Json;
use nats_sink_model::record::PayloadMode;
use nats_sink_model::{choice, section, text};
use nats_sink_net::endpoint::{BaseUrl, HeaderMap, RetryConfig};
use nats_sink_storage::keyed::{BodyFormat, DuplicatePolicy, Durability, KeyStrategy};

use super::{Access, access_of};

section! {
    /// Stores each record as an object in S3, or in a store that speaks its protocol.
    pub struct S3Config {
        /// Selects this sink.
        r#type: String = "s3",
        /// The bucket, which must exist.
        bucket: Bucket,
        /// The folder for all objects, such as `events/prod`.
        prefix: Option<Prefix> = NULL,
        /// The `https` URL of a store other than AWS, with no path.
        endpoint_url: Option<BaseUrl> = NULL,
        /// Allows plain `http` to `endpoint_url`, which sends records and credentials unencrypted.
        allow_http: bool = false,
        /// Allows `http` to a loopback address.
        allow_http_for_local_testing: bool = false,
        /// The bucket's region.
        region_name: Option<Region> = NULL,
        /// Where credentials come from: the usual AWS sources, the variables that are named here,
        /// or a profile in the AWS config files.
        credential_mode: CredentialMode = "default_chain",
        /// The profile, for the mode `profile`.
        profile_name: Option<ProfileName> = NULL,
        /// The variable that holds the access key's id, for the mode `environment`.
        aws_access_key_id_env: Option<UpperEnvName> = NULL,
        /// The variable that holds the secret key, for the mode `environment`.
        aws_secret_access_key_env: Option<UpperEnvName> = NULL,
        /// The variable that holds the session token of temporary credentials.
        aws_session_token_env: Option<UpperEnvName> = NULL,
        /// What an object's key stands for.
        key_strategy: KeyStrategy = "idempotency_key",
        /// Goes before each key's kind, with a colon, after `prefix`.
        key_prefix: Option<Segment> = NULL,
        /// The end of each key. With `gzip` it must end in `.gz`.
        object_suffix: Suffix = ".json",
        /// Whether an object that exists is kept, is replaced, or makes the message fail.
        duplicate_policy: DuplicatePolicy = "skip_existing",
        /// Whether an object is the whole record, or only its payload.
        object_format: BodyFormat = "envelope",
        /// Where facts about the record go: nowhere, in the object's metadata, or in a second
        /// object beside it.
        metadata_mode: MetadataMode = "object_metadata",
        /// The end of that second object's key.
        sidecar_suffix: Suffix = ".metadata.json",
        /// How a payload that is not JSON is stored.
        payload_mode: PayloadMode = "json_or_envelope",
        /// How objects are compressed.
        compression: Compression = "none",
        /// The objects' content type.
        content_type: ContentType = "application/json",
        /// Up to 32 names and values for every object's metadata. They must not be secret.
        object_metadata: ObjectMetadata = empty_object(),
        /// Asks the store to encrypt each object, with its own keys or with one in KMS.
        server_side_encryption: ServerSideEncryption = "none",
        /// The id, alias or ARN of the key for `aws:kms`. Without it the store chooses the key.
        kms_key_id: Option<KmsKeyId> = NULL,
        /// The longest key.
        max_key_bytes: Int<64, 1024> = 1024,
        /// The largest object, after compression.
        max_object_bytes: Int<1, 1_073_741_824> = 16_777_216,
        /// The most metadata on one object.
        max_metadata_bytes: Int<128, 65_536> = 4096,
        /// How long one request may take.
        request_timeout_seconds: PositiveFloat<300> = 10.0,
        /// How many records are written at once.
        max_concurrent_requests: Int<1, 256> = 32,
        /// How many times a request is repeated before its message goes back to NATS.
        max_retries: Int<0, 10> = 0,
        /// The delay before the first retry.
        retry_backoff_ms: Int<0, 60_000> = 250,
        /// The longest delay.
        retry_max_backoff_ms: Int<0, 300_000> = 5000,
        /// How the delay grows with each retry.
        retry_backoff_mode: BackoffMode = "exponential",
        /// The factor by which an exponential delay grows.
        retry_backoff_multiplier: Float<1, 10> = 2.0,
        /// Randomises each delay: `full` down to zero, `equal` down to half.
        retry_jitter: Jitter = "full",
        /// States that you trust the store to keep what it has accepted. It changes nothing.
        durability: Durability = "operator_confirmed",
    }
    check = S3Config::check
}

impl S3Config {
    pub(super) fn access(&self) -> Access<'_> {
        access_of!(self)
    }

    pub fn retry(&self) -> RetryConfig {
        RetryConfig {
            max_retries: self.max_retries,
            backoff_ms: self.retry_backoff_ms,
            max_backoff_ms: self.retry_max_backoff_ms,
            backoff_mode: self.retry_backoff_mode,
            backoff_multiplier: self.retry_backoff_multiplier,
            jitter: self.retry_jitter,
        }
    }

    fn check(&mut self, reader: &mut Reader) {
        self.access().check(reader);
        let is_marked = self.object_suffix.to_lowercase().ends_with(".gz");
        reader.require(
            self.compression == Compression::None || is_marked,
            "object_suffix",
            "must end in .gz when compression is \"gzip\"",
        );
        if self.metadata_mode == MetadataMode::Sidecar {
            let differ = self.sidecar_suffix != self.object_suffix;
            reader.require(differ, "sidecar_suffix", "must differ from object_suffix");
            reader.require(
                self.duplicate_policy != DuplicatePolicy::FailExisting,
                "duplicate_policy",
                "must not be \"fail_existing\" with sidecars: a retry could never finish the pair",
            );
        }
        reader.require(
            self.retry_max_backoff_ms.get() >= self.retry_backoff_ms.get(),
            "retry_max_backoff_ms",
            "must be at least retry_backoff_ms",
        );
    }
}

choice! {
    pub enum CredentialMode {
        DefaultChain = "default_chain",
        Environment = "environment",
        Profile = "profile",
    }
}

choice! {
    pub enum MetadataMode { None = "none", ObjectMetadata = "object_metadata", Sidecar = "sidecar" }
}

choice! {
    pub enum Compression { None = "none", Gzip = "gzip" }
}

choice! {
    pub enum ContentType { Json = "application/json" }
}

choice! {
    pub enum ServerSideEncryption {
        None = "none",
        Aes256 = "AES256",
        Kms = "aws:kms",
        DualLayerKms = "aws:kms:dsse",
    }
}

text! {
    pub struct KmsKeyId = |text| Shape::new(First::LetterOrDigit, "-./:_", 2048).check(text)
}

const SEGMENT: Shape = Shape::new(First::LetterOrDigit, "._=-", 128);

text! {
    pub struct Bucket = |text| {
        Shape::new(First::LetterOrDigit, ".-", 63).with(Letters::Lower).check(text)?;
        let is_bad = |label: &str| label.is_empty() || label.trim_matches('-') != label;
        if text.len() < 3 {
            Err("must be at least 3 characters long".into())
        } else if text.split('.').any(is_bad) {
            Err("must have a letter or a digit at its end, and on both sides of each dot".into())
        } else if text.parse::<Ipv4Addr>().is_ok() {
            Err("must be a bucket's name, not an IP address".into())
        } else {
            Ok(text.to_owned())
        }
    }
}

text! {
    /// Segments joined by slashes.
    pub struct Prefix = |text| {
        if text.len() > 1024 {
            Err("must be at most 1024 characters long".into())
        } else if text.split('/').all(|segment| SEGMENT.fits(segment)) {
            Ok(text.to_owned())
        } else {
            Err(format!("must be segments joined by `/`, with none at the ends, each {SEGMENT}"))
        }
    }
}

text! {
    /// A part of a key between two slashes.
    pub struct Segment = |text| SEGMENT.check(text)
}

text! {
    /// An extension, with its dot.
    pub struct Suffix = |text| {
        const EXTENSION: Shape = Shape::new(First::LetterOrDigit, "._-", 31);
        match text.strip_prefix('.') {
            Some(extension) if EXTENSION.fits(extension) => Ok(text.to_owned()),
            _ => Err(format!("must be an extension such as .json: a dot, then {EXTENSION}")),
        }
    }
}

text! {
    pub struct Region = |text| Shape::new(First::LetterOrDigit, "._-", 64).check(text)
}

text! {
    pub struct MetadataName = |text| match text.to_lowercase().as_str() {
        "authorization" | "cookie" | "x-api-key" | "x-auth-token" => {
            Err("must not be the name of a credential: whoever reads the object sees it".into())
        }
        _ => Shape::new(First::LetterOrDigit, "._-", 64).check(text),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectMetadata(pub HeaderMap<Plain<256>, MetadataName>);

impl Setting for ObjectMetadata {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Null => reader.wrong_type("an object", value),
            _ => HeaderMap::read(value, reader).map(Self),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Map::<Plain<256>>::schema()
    }
}
