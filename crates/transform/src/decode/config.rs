//! The rules of the `decode` section.

use nats_sink_model::config::{EMPTY_LIST, Int, NULL, NonBlank, OneOrMany, Reader, trim};
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::{choice, section};

use super::rule::Rule;

section! {
    /// How the bodies on some subjects become JSON. The first rule that matches applies.
    pub struct DecodeRule {
        /// The subjects that it is for.
        subject: SubjectPattern = ">",
        /// What is undone first. `header` follows each message's `Content-Encoding`.
        compression: Compression = "none",
        /// What the body is then. `bytes` leaves it as it is, whether or not it is JSON.
        format: Format = "json",
        /// What precedes the value. `confluent` is a schema's id in the `schema_registry`, for Avro
        /// and Protobuf. `single_object` and `container` are Avro's own.
        framing: Framing = "none",
        /// The path of a schema, or a list of them. For Protobuf these are `.proto` files or
        /// descriptor sets. For Avro the first is the schema, and the others define its named types.
        schema: OneOrMany<NonBlank> = EMPTY_LIST,
        /// The full name of the Protobuf message, such as `shop.Order`.
        message: Option<NonBlank> = NULL,
        /// Folders in which Protobuf imports are looked for, before the folder of each `schema`.
        import_paths: Vec<NonBlank> = EMPTY_LIST,
        /// Stores the bytes as published beside the result, so that a wrong schema loses nothing.
        /// They are never stored under a `map` or a `mask`.
        keep_original: bool = true,
        /// A message is rejected if it is larger when decompressed, or as JSON.
        max_decoded_bytes: Int<1024, { 256 << 20 }> = 16 << 20,
    }
    check = DecodeRule::check
}

choice! {
    pub enum Compression {
        None = "none",
        Gzip = "gzip",
        Zstd = "zstd",
        Snappy = "snappy",
        S2 = "s2",
        Header = "header",
    }
    normalise = lower_case
}

choice! {
    pub enum Format {
        Json = "json",
        Protobuf = "protobuf",
        Avro = "avro",
        MessagePack = "msgpack",
        Cbor = "cbor",
        Bytes = "bytes",
    }
    normalise = lower_case
}

choice! {
    pub enum Framing {
        None = "none",
        Confluent = "confluent",
        SingleObject = "single_object",
        Container = "container",
    }
    normalise = lower_case
}

fn lower_case(text: &str) -> String {
    trim(text).to_lowercase()
}

impl DecodeRule {
    fn check(&mut self, reader: &mut Reader) {
        let (format, framing, faults_before) = (self.format, self.framing, reader.faults.len());
        let has_schema = matches!(format, Format::Protobuf | Format::Avro);
        match framing {
            Framing::Confluent if !has_schema => {
                reader.fault("framing", "needs the format \"avro\" or \"protobuf\"");
            }
            Framing::SingleObject | Framing::Container if format != Format::Avro => {
                reader.fault("framing", "needs the format \"avro\"");
            }
            _ => {}
        }
        let needs_files = has_schema && matches!(framing, Framing::None | Framing::SingleObject);
        let needs_name = needs_files && format == Format::Protobuf;
        for (key, is_given, is_needed, is_allowed) in [
            ("schema", !self.schema.is_empty(), needs_files, needs_files),
            ("message", self.message.is_some(), needs_name, needs_name),
            (
                "import_paths",
                !self.import_paths.is_empty(),
                false,
                needs_name,
            ),
        ] {
            let choice = format!("the format \"{format}\" and the framing \"{framing}\"");
            if is_needed && !is_given {
                reader.fault(key, format!("is required with {choice}"));
            } else if is_given && !is_allowed {
                reader.fault(key, format!("has no use with {choice}"));
            }
        }
        if reader.faults.len() == faults_before
            && let Err((key, problem)) = Rule::load(self)
        {
            reader.fault(key, problem);
        }
    }
}
