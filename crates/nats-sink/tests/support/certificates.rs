//! Certificates and keys, made for one test.

use std::fs;
use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
};
use tempfile::TempDir;

pub struct Certificate {
    params: CertificateParams,
    key: KeyPair,
    directory: TempDir,
}

pub fn named(common_name: &str, alternative_names: &[&str]) -> CertificateParams {
    let names: Vec<_> = alternative_names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, "Tests");
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params
}

pub fn for_loopback() -> CertificateParams {
    named("server", &["localhost", "127.0.0.1"])
}

pub fn expired(mut params: CertificateParams) -> CertificateParams {
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    params
}

impl Certificate {
    pub fn authority() -> Self {
        Self::self_signed(named("authority", &[]))
    }

    /// Marked as a CA, as `openssl req -x509` marks it.
    pub fn self_signed(mut params: CertificateParams) -> Self {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Self::save(&params.self_signed(&key).unwrap(), params, key)
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::from_params(&self.params, &self.key);
        Self::save(&params.signed_by(&key, &issuer).unwrap(), params, key)
    }

    fn save(signed: &rcgen::Certificate, params: CertificateParams, key: KeyPair) -> Self {
        let saved = Self {
            params,
            key,
            directory: TempDir::new().unwrap(),
        };
        let (certificate, key) = (signed.pem(), saved.key.serialize_pem());
        fs::write(saved.file(), &certificate).unwrap();
        fs::write(saved.key_file(), &key).unwrap();
        fs::write(saved.combined_file(), certificate + &key).unwrap();
        saved
    }

    pub fn file(&self) -> PathBuf {
        self.directory.path().join("certificate.pem")
    }

    pub fn key_file(&self) -> PathBuf {
        self.directory.path().join("key.pem")
    }

    pub fn combined_file(&self) -> PathBuf {
        self.directory.path().join("both.pem")
    }

    /// The server's `tls` block. With an authority for clients, it demands their certificates.
    pub fn server_config(&self, clients: Option<&Self>) -> String {
        let clients =
            clients.map(|authority| format!("verify: true, ca_file: {:?}", authority.file()));
        let (file, key_file, clients) = (self.file(), self.key_file(), clients.unwrap_or_default());
        format!("tls {{\ncert_file: {file:?}\nkey_file: {key_file:?}\ntimeout: 30\n{clients}\n}}")
    }
}
