//! Opens a private key that has a pass phrase, in either of the two forms that OpenSSL writes.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use aws_lc_rs::rsa::KeyPair;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use nats_sink_model::record::Reason;
use pkcs8::EncryptedPrivateKeyInfoRef;
use zeroize::Zeroizing;

const PKCS8_START: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const TRADITIONAL_MARK: &str = "Proc-Type: 4,ENCRYPTED";
const UNREADABLE: &str = "the OCI key is damaged, or its cipher is neither AES nor triple DES in \
                          CBC mode; `openssl pkey -aes256` encrypts a key anew";

pub(super) fn is_locked(pem: &str) -> bool {
    pem.contains(PKCS8_START) || pem.contains(TRADITIONAL_MARK)
}

pub(super) fn unlock(pem: &str, pass_phrase: &str) -> Result<KeyPair, Reason> {
    let pair = if let Some((_, rest)) = pem.split_once(PKCS8_START) {
        let sealed = body(rest)?;
        let sealed = EncryptedPrivateKeyInfoRef::try_from(&sealed[..]).map_err(|_| UNREADABLE)?;
        let der = sealed.decrypt(pass_phrase).ok();
        der.and_then(|der| KeyPair::from_pkcs8(der.as_bytes()).ok())
    } else {
        traditional(pem, pass_phrase)?.and_then(|der| KeyPair::from_der(&der).ok())
    };
    // Neither form can tell a wrong pass phrase from a wrong key.
    let problem =
        "the pass phrase does not open the OCI key, or it is no RSA key of 2048 bits or more";
    pair.ok_or_else(|| problem.into())
}

/// The base64 from here to the end of the block.
fn body(text: &str) -> Result<Vec<u8>, &'static str> {
    let (text, _) = text.split_once("-----END").ok_or(UNREADABLE)?;
    let text: String = text.split_whitespace().collect();
    BASE64_STANDARD.decode(text).map_err(|_| UNREADABLE)
}

fn traditional(pem: &str, pass_phrase: &str) -> Result<Option<Zeroizing<Vec<u8>>>, &'static str> {
    let (_, rest) = pem.split_once("DEK-Info:").ok_or(UNREADABLE)?;
    let (header, rest) = rest.split_once('\n').ok_or(UNREADABLE)?;
    let (cipher, iv) = header.trim().split_once(',').ok_or(UNREADABLE)?;
    let iv = hex::decode(iv).map_err(|_| UNREADABLE)?;
    let decrypt = match cipher {
        "AES-128-CBC" => decrypt::<aes::Aes128>,
        "AES-192-CBC" => decrypt::<aes::Aes192>,
        "AES-256-CBC" => decrypt::<aes::Aes256>,
        "DES-EDE3-CBC" => decrypt::<des::TdesEde3>,
        _ => return Err(UNREADABLE),
    };
    Ok(decrypt(pass_phrase, &iv, Zeroizing::new(body(rest)?)))
}

fn decrypt<C: BlockCipherDecrypt + KeyInit>(
    pass_phrase: &str,
    iv: &[u8],
    mut bytes: Zeroizing<Vec<u8>>,
) -> Option<Zeroizing<Vec<u8>>> {
    // OpenSSL's EVP_BytesToKey with MD5 and one round, salted with the start of the IV.
    let mut key = Zeroizing::new(Vec::with_capacity(32));
    while key.len() < C::key_size() {
        let previous = &key[key.len().saturating_sub(Md5::output_size())..];
        let digest = Md5::new().chain_update(previous).chain_update(pass_phrase);
        key.extend_from_slice(&digest.chain_update(iv.get(..8)?).finalize());
    }
    let cipher = cbc::Decryptor::<C>::new_from_slices(&key[..C::key_size()], iv).ok()?;
    let length = cipher.decrypt_padded::<Pkcs7>(&mut bytes).ok()?.len();
    bytes.truncate(length);
    Some(bytes)
}
