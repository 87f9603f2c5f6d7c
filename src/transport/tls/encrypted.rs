//! Private keys under a passphrase, in the two forms that OpenSSL writes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use rustls::pki_types::PrivateKeyDer;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::{Decode, Encode};

use super::certificate::members;

pub(super) enum DecryptError {
    WrongPassphrase,
    /// Or damaged.
    Unsupported,
}

/// `block` is a PEM block from its label on.
pub(super) fn decrypt(block: &str, passphrase: &[u8]) -> Result<PrivateKeyDer<'static>, DecryptError> {
    let lines = || block.lines().skip(1).map(str::trim).take_while(|line| !line.starts_with("-----"));
    let body: String = lines().filter(|line| !line.contains(':')).collect();
    let body = BASE64_STANDARD.decode(body).map_err(|_| DecryptError::Unsupported)?;
    let plain = match lines().find_map(|line| line.strip_prefix("DEK-Info:")) {
        Some(header) => decrypt_traditional(header.trim(), body, passphrase),
        None => decrypt_pkcs8(&body, passphrase),
    };
    // One wrong passphrase in 256 gives a valid padding.
    let key = plain.ok_or(DecryptError::Unsupported)?.filter(|der| AnyRef::from_der(der).is_ok());
    key.and_then(|der| der.try_into().ok()).ok_or(DecryptError::WrongPassphrase)
}

/// `None` for an unknown cipher, and within that for a wrong passphrase.
type Decrypted = Option<Option<Vec<u8>>>;

/// RFC 5958, section 3.
fn decrypt_pkcs8(der: &[u8], passphrase: &[u8]) -> Decrypted {
    let [scheme, data] = members(AnyRef::from_der(der).ok()?.value()).ok()?[..] else { return None };
    let scheme = pkcs5::EncryptionScheme::from_der(&scheme.to_der().ok()?).ok()?;
    match scheme.decrypt(passphrase, data.value()) {
        Err(pkcs5::Error::DecryptFailed) => Some(None),
        plain => plain.ok().map(Some),
    }
}

/// RFC 1421's `CIPHER,IV` header, with the key that OpenSSL's `EVP_BytesToKey` makes by one round of MD5.
fn decrypt_traditional(header: &str, data: Vec<u8>, passphrase: &[u8]) -> Decrypted {
    fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], mut data: Vec<u8>) -> Decrypted {
        let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
        Some(decryptor.decrypt_padded::<Pkcs7>(&mut data).ok().map(Vec::from))
    }
    let (cipher, iv) = header.split_once(',')?;
    let iv = hex::decode(iv).ok()?;
    let salt = iv.get(..8)?;
    let first = Md5::digest([passphrase, salt].concat());
    let key = [first, Md5::digest([&first[..], passphrase, salt].concat())].concat();
    match cipher {
        "AES-128-CBC" => cbc::<aes::Aes128>(&key[..16], &iv, data),
        "AES-192-CBC" => cbc::<aes::Aes192>(&key[..24], &iv, data),
        "AES-256-CBC" => cbc::<aes::Aes256>(&key, &iv, data),
        "DES-EDE3-CBC" => cbc::<des::TdesEde3>(&key[..24], &iv, data),
        _ => None,
    }
}
