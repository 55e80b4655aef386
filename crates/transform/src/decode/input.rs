//! The bytes of a body that have not been read yet.

use super::fault::Decoded;

pub(super) const CUT_OFF: &str = "it ends in the middle of a value";

pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, length: impl TryInto<usize>) -> Decoded<&'a [u8]> {
        let length = length.try_into().map_err(|_| "a length is out of range")?;
        Ok(self.0.split_off(..length).ok_or(CUT_OFF)?)
    }

    pub fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_OFF)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn byte(&mut self) -> Decoded<u8> {
        self.array().map(u8::from_be_bytes)
    }

    /// Passes `prefix` if the bytes start with it.
    pub fn skip(&mut self, prefix: &[u8]) -> bool {
        let rest = self.0.strip_prefix(prefix);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    pub fn varint(&mut self) -> Decoded<u64> {
        if self.is_empty() {
            return Err(CUT_OFF.into());
        }
        let read = prost::encoding::decode_varint(&mut self.0);
        Ok(read.map_err(|_| "an integer is cut off or too long")?)
    }

    pub fn zigzag(&mut self) -> Decoded<i64> {
        self.varint().map(unzigzag)
    }

    pub fn finish(&self) -> Decoded {
        match self.0.len() {
            0 => Ok(()),
            left => Err(format!("{left} byte(s) follow its value").into()),
        }
    }
}

pub(super) fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

pub(super) fn utf8(bytes: &[u8]) -> Decoded<&str> {
    Ok(str::from_utf8(bytes).map_err(|_| "a text is not UTF-8")?)
}
