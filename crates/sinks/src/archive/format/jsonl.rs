//! JSON Lines: one object a line, with every column in each.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use nats_sink_model::json::Json;
use nats_sink_storage::read_back::LARGEST_BYTES;
use nats_sink_storage::table::{JsonLines, RowWriter, Table};
use serde::de::IgnoredAny;

use super::Rows;
use crate::archive::config::Compression;

/// Lines are compressed while they are still in the processor's cache.
const CHUNK_BYTES: usize = 128 << 10;
/// Nearly the size of the usual level 6, in half the time.
const GZIP_LEVEL: u32 = 3;

pub(super) fn encode(
    compression: Compression,
    table: &Table,
    mut content: impl Write,
    mut project_next: impl FnMut(&mut dyn RowWriter) -> bool,
) -> io::Result<()> {
    let mut write_lines = |out: &mut dyn Write| {
        let mut lines = JsonLines::new(table);
        while project_next(&mut lines) {
            if lines.text.len() >= CHUNK_BYTES {
                out.write_all(lines.text.as_bytes())?;
                lines.text.clear();
            }
        }
        out.write_all(lines.text.as_bytes())
    };
    match compression {
        Compression::None => write_lines(&mut content)?,
        Compression::Gzip => {
            let mut encoder = GzEncoder::new(&mut content, flate2::Compression::new(GZIP_LEVEL));
            write_lines(&mut encoder)?;
            encoder.finish()?;
        }
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(&mut content, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            write_lines(&mut encoder)?;
            encoder.finish()?;
        }
    }
    Ok(())
}

pub(super) fn decode(compression: Compression, content: Bytes) -> io::Result<Rows> {
    let content = Cursor::new(content);
    let text: Box<dyn Read + Send> = match compression {
        Compression::None => Box::new(content),
        Compression::Gzip => Box::new(MultiGzDecoder::new(content)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(content)?),
    };
    let mut text = BufReader::new(text);
    // A line that is too long to be a row is cut, so that a small file cannot fill the memory.
    let next_line = move || text.by_ref().take(LARGEST_BYTES).split(b'\n').next();
    let lines = std::iter::from_fn(next_line).zip(1_u64..);
    // A damaged line costs only itself, but a decompressor would repeat its error for ever.
    let rows = lines.scan(false, |has_failed, (line, number)| {
        if std::mem::replace(has_failed, line.is_err()) {
            return None;
        }
        let damaged = || io::Error::other(format!("line {number} is not a row of an archive"));
        Some(line.and_then(|line| split_line(&line).ok_or_else(damaged)))
    });
    Ok(Box::new(rows))
}

/// The payload is cut out as text, because parsing it would lose its spacing.
fn split_line(line: &[u8]) -> Option<(Json, String)> {
    const KEY: &str = ",\"payload\":";
    let (before, rest) = std::str::from_utf8(line).ok()?.split_once(KEY)?;
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (payload, after) = rest.split_at_checked(values.byte_offset())?;
    let columns = Json::parse([before, after].concat().as_bytes()).ok()?;
    Some((columns, payload.to_owned()))
}
