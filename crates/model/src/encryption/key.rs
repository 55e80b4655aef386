//! Where key material comes from.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose::PAD};
use zeroize::Zeroizing;

use crate::config::{EnvName, Reader, Secret};
use crate::record::Reason;

/// Padding is required, and the spare bits of the last digit are ignored, as in nats-sinks.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);

/// Standard, padded base64.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text).ok()
}

/// A section's `key_b64` or `key_b64_env`.
#[derive(Clone, Copy, Debug)]
pub enum KeySource<'a> {
    Inline(&'a Secret),
    Environment(&'a EnvName),
}

impl<'a> KeySource<'a> {
    pub fn of(key_b64: Option<&'a Secret>, key_b64_env: Option<&'a EnvName>) -> Option<Self> {
        key_b64
            .map(Self::Inline)
            .or(key_b64_env.map(Self::Environment))
    }

    /// Reports a key that is given twice, or inline and unusable. It reads no variable.
    pub fn check(
        key_b64: Option<&Secret>,
        key_b64_env: Option<&EnvName>,
        size_bytes: Option<RangeInclusive<usize>>,
        reader: &mut Reader,
    ) {
        let Some(key) = key_b64 else { return };
        if key_b64_env.is_some() {
            reader.fault("key_b64", "give either key_b64 or key_b64_env, not both");
        } else if let Some(Err(problem)) = size_bytes.map(|size| decode_key(key.expose(), size)) {
            reader.fault("key_b64", problem);
        }
    }

    /// The key's bytes. `path` is where its section is in the config, for the error.
    pub fn load(
        self,
        size_bytes: RangeInclusive<usize>,
        path: &str,
    ) -> Result<Zeroizing<Vec<u8>>, Reason> {
        match self {
            Self::Inline(key) => decode_key(key.expose(), size_bytes)
                .map_err(|problem| format!("{path}.key_b64 {problem}").into()),
            Self::Environment(name) => {
                let field = format!("{path}.key_b64_env");
                let key = name.secret(&field)?;
                // A variable that was filled from a file tends to end in a newline.
                decode_key(key.expose().trim(), size_bytes).map_err(|problem| {
                    format!("the environment variable that {field} names {problem}").into()
                })
            }
        }
    }
}

fn decode_key(text: &str, size_bytes: RangeInclusive<usize>) -> Result<Zeroizing<Vec<u8>>, String> {
    // Decoded in place, so that a key that fails half way is wiped too.
    let mut key = Zeroizing::new(Vec::with_capacity(text.len() + 3));
    let found = match BASE64.decode_vec(text, &mut key) {
        Ok(()) if size_bytes.contains(&key.len()) => return Ok(key),
        Ok(()) => format!("it decodes to {} bytes", key.len()),
        Err(_) => "it is not padded standard base64".to_owned(),
    };
    let wanted = match size_bytes.into_inner() {
        (least, most) if least == most => format!("exactly {most}"),
        (least, most) => format!("{least} to {most}"),
    };
    Err(format!("must be the base64 of {wanted} bytes, but {found}"))
}
