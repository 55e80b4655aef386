//! Gzip, in memory.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

pub const USUAL_LEVEL: u32 = 6;
const MAGIC: [u8; 2] = [0x1f, 0x8b];

pub fn compress(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    let written = encoder.write_all(bytes).and_then(|()| encoder.finish());
    written.expect("writing to memory does not fail")
}

/// Fails beyond `most_bytes`, because a small input can unpack to more than memory holds.
pub fn decompress(gzipped: &[u8], most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut decoder = MultiGzDecoder::new(gzipped).take(most_bytes + 1);
    decoder.read_to_end(&mut bytes)?;
    if decoder.limit() == 0 {
        let problem = format!("it unpacks to more than {most_bytes} bytes");
        return Err(io::Error::other(problem));
    }
    Ok(bytes)
}

/// For content whose plain form never starts as gzip does, such as JSON.
pub fn decompress_if_gzipped(bytes: &[u8], most_bytes: u64) -> io::Result<Cow<'_, [u8]>> {
    if bytes.starts_with(&MAGIC) {
        decompress(bytes, most_bytes).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_beyond_the_limit_is_refused_and_not_cut() {
        let gzipped = [compress(b"ab", 1), compress(b"cd", 9)].concat();
        assert_eq!(decompress(&gzipped, 4).unwrap(), b"abcd");
        let refusal = decompress(&gzipped, 3).unwrap_err();
        assert_eq!(refusal.to_string(), "it unpacks to more than 3 bytes");
        assert!(decompress(&gzipped[..gzipped.len() - 1], 4).is_err());
    }
}
