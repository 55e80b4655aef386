//! One rule, with its schema loaded.

use std::borrow::Cow;
use std::fs;
use std::path::{self, PathBuf};

use nats_sink_model::config::{NonBlank, expand_home, nearest};
use nats_sink_model::json::validate;
use nats_sink_model::record::{Payload, PayloadFormat, Reason, Record};

use super::compression::Codec;
use super::config::{Compression, DecodeRule, Format, Framing};
use super::fault::Decoded;
use super::input::Input;
use super::output::Output;
use super::registry::{Registered, Schemas};
use super::{avro, cbor, msgpack, protobuf};

/// A setting of the rule, and what is wrong with it.
type Misconfigured = (&'static str, String);

pub(super) struct Rule {
    config: DecodeRule,
    /// `None` if the body is stored as it is once it is decompressed.
    syntax: Option<Syntax>,
}

enum Syntax {
    MessagePack,
    Cbor,
    /// With the bytes that precede each value.
    Avro(avro::Schema, Vec<u8>),
    AvroContainer,
    /// With the position of the message.
    Protobuf(protobuf::Schema, usize),
    Confluent,
}

impl Rule {
    pub fn load(config: &DecodeRule) -> Result<Self, Misconfigured> {
        let syntax = match (config.format, config.framing) {
            (Format::Json | Format::Bytes, _) => None,
            (Format::MessagePack, _) => Some(Syntax::MessagePack),
            (Format::Cbor, _) => Some(Syntax::Cbor),
            (_, Framing::Confluent) => Some(Syntax::Confluent),
            (_, Framing::Container) => Some(Syntax::AvroContainer),
            (Format::Avro, _) => Some(load_avro(config)?),
            (Format::Protobuf, _) => Some(load_protobuf(config)?),
        };
        let config = config.clone();
        Ok(Self { config, syntax })
    }

    pub fn matches(&self, subject: &str) -> bool {
        self.config.subject.matches(subject)
    }

    pub fn keeps_original(&self) -> bool {
        self.config.keep_original
    }

    /// `None` if the payload is right as it is.
    pub fn decode(&self, record: &Record, schemas: &Schemas) -> Decoded<Option<Payload>> {
        if record.is_sealed() {
            return Err(
                "it was spooled encrypted; give this config's encryption the same key".into(),
            );
        }
        let most_bytes = self.config.max_decoded_bytes.usize();
        let mut body = Cow::Borrowed(&record.payload().bytes()[..]);
        for codec in self.codecs(record)? {
            body = codec.decompress(&body, most_bytes)?.into();
        }
        if let Some(syntax) = &self.syntax {
            let (mut input, mut out) = (Input(&body), Output::new(body.len(), most_bytes));
            self.read(syntax, schemas, &mut input, &mut out)?;
            input.finish()?;
            return out.finish().map(Some);
        }
        let unpacked = match body {
            Cow::Owned(bytes) => Some(Payload::from(bytes.into_boxed_slice())),
            Cow::Borrowed(_) => None,
        };
        let payload = unpacked.as_ref().unwrap_or(record.payload());
        if self.config.format == Format::Json && payload.format() != PayloadFormat::Json {
            let cause = validate(payload.bytes()).err().map(|it| format!(": {it}"));
            return Err(format!("it is not JSON{}", cause.unwrap_or_default()).into());
        }
        Ok(unpacked)
    }

    fn codecs(&self, record: &Record) -> Decoded<Vec<Codec>> {
        Ok(match self.config.compression {
            Compression::None => Vec::new(),
            Compression::Gzip => vec![Codec::Gzip],
            Compression::Zstd => vec![Codec::Zstd],
            Compression::Snappy | Compression::S2 => vec![Codec::Snappy],
            Compression::Header => {
                Codec::of_header(record.headers.get("Content-Encoding").unwrap_or_default())?
            }
        })
    }

    fn read(
        &self,
        syntax: &Syntax,
        schemas: &Schemas,
        input: &mut Input<'_>,
        out: &mut Output,
    ) -> Decoded {
        match syntax {
            Syntax::MessagePack => msgpack::value(input, out),
            Syntax::Cbor => cbor::value(input, out),
            Syntax::Avro(schema, header) => {
                if !input.skip(header) {
                    return Err("it does not start with the fingerprint of this schema".into());
                }
                schema.datum(input, out)
            }
            Syntax::AvroContainer => {
                avro::container::values(input, out, self.config.max_decoded_bytes.usize())
            }
            Syntax::Protobuf(schema, position) => schema.message(*position, input, out),
            Syntax::Confluent => {
                if !input.skip(&[0]) {
                    return Err("it does not start with Confluent's magic byte".into());
                }
                let id = u32::from_be_bytes(input.array()?);
                match (&*schemas.get(id)?, self.config.format) {
                    (Registered::Avro(schema), Format::Avro) => schema.datum(input, out),
                    (Registered::Protobuf(schema), Format::Protobuf) => {
                        schema.message(schema.indexed(input)?, input, out)
                    }
                    (_, format) => Err(format!("the schema {id} is not {format}").into()),
                }
            }
        }
    }
}

impl DecodeRule {
    /// The files that its schema is read from, with those that they import.
    pub fn schema_files(&self) -> Vec<PathBuf> {
        let mut files = located(&self.schema, "schema").unwrap_or_default();
        if self.format == Format::Protobuf {
            let folders = located(&self.import_paths, "import_paths").unwrap_or_default();
            files.extend(protobuf::Schema::sources(&files, &folders).unwrap_or_default());
        }
        files.sort();
        files.dedup();
        files
    }
}

/// Absolute paths of what exists.
fn located(paths: &[NonBlank], key: &'static str) -> Result<Vec<PathBuf>, Misconfigured> {
    let locate = |(index, path): (usize, &NonBlank)| {
        let path = expand_home(path, "it").map_err(|problem| (key, problem))?;
        let found = fs::metadata(&path).and_then(|_| path::absolute(&path));
        found.map_err(|error| match paths.len() {
            1 => (key, format!("cannot be read: {error}")),
            _ => (
                key,
                format!("has a path at [{index}] that cannot be read: {error}"),
            ),
        })
    };
    paths.iter().enumerate().map(locate).collect()
}

fn unusable(cause: impl std::fmt::Display) -> Misconfigured {
    ("schema", format!("cannot be used: {}", Reason::new(cause)))
}

fn load_avro(config: &DecodeRule) -> Result<Syntax, Misconfigured> {
    let texts = located(&config.schema, "schema")?.into_iter();
    let texts: Result<Vec<_>, _> = texts.map(fs::read_to_string).collect();
    let texts = texts.map_err(unusable)?;
    let (root, others) = texts.split_first().ok_or_else(|| unusable("it is empty"))?;
    let schema = avro::Schema::parse(root, others).map_err(unusable)?;
    let header = match config.framing {
        Framing::SingleObject => avro::single_object_header(root, others).map_err(unusable)?,
        _ => Vec::new(),
    };
    Ok(Syntax::Avro(schema, header))
}

fn load_protobuf(config: &DecodeRule) -> Result<Syntax, Misconfigured> {
    let files = located(&config.schema, "schema")?;
    let folders = located(&config.import_paths, "import_paths")?;
    let schema = protobuf::Schema::of_files(&files, &folders).map_err(unusable)?;
    let name = config.message.as_deref().unwrap_or_default();
    let name = name.trim_start_matches('.');
    if let Some(position) = schema.position(name) {
        return Ok(Syntax::Protobuf(schema, position));
    }
    let mut names = schema.names();
    names.sort_unstable();
    let suffix = format!(".{name}");
    let in_package = names.iter().copied().find(|it| it.ends_with(&suffix));
    let guess = in_package.or_else(|| nearest(name, &names));
    let advice = guess.map(|it| format!("; did you mean `{it}`?"));
    let problem = "must be the full name of a message in the schema";
    Err((
        "message",
        format!("{problem}{}", advice.unwrap_or_default()),
    ))
}
