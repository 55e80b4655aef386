//! AES-256 in GCM or CCM mode, at sizes that are known only at run time.

use aes::Aes256;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use ccm::Ccm;
use ccm::consts::{U4, U6, U7, U8, U9, U10, U11, U12, U13, U14, U16};

use super::config::{Algorithm, GCM_TAG_BYTES, Suite};

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Seal,
    Open,
}

/// The round keys, which are wiped on drop. Boxed, so that a move leaves no copy behind.
#[derive(derive_more::Debug)]
#[debug("{}", crate::config::REDACTED)]
pub(super) struct Cipher(Box<Aes256>);

/// The crates take sizes as types: this runs `$body` with `$name` as the type for `$size`.
macro_rules! with_size {
    ($size:expr, $name:ident in [$($bytes:literal: $kind:ty),*], $body:expr) => {
        match $size {
            $($bytes => {
                type $name = $kind;
                $body
            })*
            _ => None,
        }
    };
}

impl Cipher {
    pub fn new(key: &[u8]) -> Option<Self> {
        Some(Self(Box::new(Aes256::new_from_slice(key).ok()?)))
    }

    /// Turns plaintext into ciphertext and tag, or back. Fails on a size that the mode lacks, a
    /// text too long for the nonce, or a wrong tag.
    pub fn apply(
        &self,
        direction: Direction,
        suite: Suite,
        nonce: &[u8],
        text: &mut Vec<u8>,
    ) -> Option<()> {
        let aes = &*self.0;
        match suite.algorithm {
            Algorithm::Gcm if suite.tag_bytes != GCM_TAG_BYTES => None,
            Algorithm::Gcm => with_size!(
                suite.nonce_bytes,
                Nonce in [8: U8, 9: U9, 10: U10, 11: U11, 12: U12, 13: U13],
                run(&AesGcm::<_, Nonce>::from(aes), direction, nonce, text)
            ),
            Algorithm::Ccm => with_size!(
                suite.nonce_bytes,
                Nonce in [7: U7, 8: U8, 9: U9, 10: U10, 11: U11, 12: U12, 13: U13],
                with_size!(
                    suite.tag_bytes,
                    Tag in [4: U4, 6: U6, 8: U8, 10: U10, 12: U12, 14: U14, 16: U16],
                    run(&Ccm::<_, Tag, Nonce>::from(aes), direction, nonce, text)
                )
            ),
        }
    }
}

fn run(
    mode: &impl AeadInOut,
    direction: Direction,
    nonce: &[u8],
    text: &mut Vec<u8>,
) -> Option<()> {
    let nonce = nonce.try_into().ok()?;
    match direction {
        Direction::Seal => mode.encrypt_in_place(nonce, &[], text).ok(),
        Direction::Open => mode.decrypt_in_place(nonce, &[], text).ok(),
    }
}
