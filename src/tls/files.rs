//! Certificates and keys, from PEM files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use ebb_engine::config::Config;
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::settings;

fn read(path: &Path) -> Result<String> {
    ensure!(!path.as_os_str().is_empty(), "it must be set");
    Ok(String::from_utf8_lossy(&settings::read(path)?).trim_start_matches('\u{feff}').into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.map_err(|error| anyhow!("{} is not valid PEM: {error}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

fn private_key(path: &Path, password: &str) -> Result<PrivateKeyDer<'static>> {
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let (text, path) = (read(path)?, path.display());
    ensure!(
        !text.contains("4,ENCRYPTED"),
        "{path} is encrypted in an old form; convert it with `openssl pkcs8 -topk8`"
    );
    let Some(start) = text.find("-----BEGIN ENCRYPTED PRIVATE KEY-----") else {
        return PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| anyhow!("{path} holds no key in PEM form"));
    };
    ensure!(!password.is_empty(), "{path} is encrypted, and no password is set for it");
    let decrypt = || -> pkcs8::Result<SecretDocument> {
        let (_, encrypted) = SecretDocument::from_pem(text[start..].split_inclusive(END).next().unwrap_or_default())?;
        EncryptedPrivateKeyInfoRef::try_from(encrypted.as_bytes())?.decrypt(password)
    };
    let key = decrypt().map_err(|error| anyhow!("cannot decrypt {path}; is the password right? ({error})"))?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

/// `prefix` starts the names of the directives that the three values are from.
fn identity(
    prefix: &str,
    [cert, key, password]: [&str; 3],
    provider: &CryptoProvider,
) -> Result<Arc<SingleCertAndKey>> {
    let chain = certificates(cert.as_ref()).with_context(|| format!("{prefix}-cert-file"))?;
    let load = || anyhow::Ok(provider.key_provider.load_private_key(private_key(key.as_ref(), password)?)?);
    let signer = load().with_context(|| format!("{prefix}-key-file"))?;
    // rustls would compare them too, but cannot read the version 1 certificates that `openssl x509 -req` has long made.
    let public =
        Certificate::from_der(&chain[0]).and_then(|it| it.tbs_certificate().subject_public_key_info().to_der());
    let public = public.map_err(|error| anyhow!("{prefix}-cert-file: {cert} is not valid: {error}"))?;
    ensure!(signer.public_key().is_none_or(|own| *own == *public), "{prefix}-key-file: {key} is not the key of {cert}");
    Ok(Arc::new(CertifiedKey::new(chain, signer).into()))
}

pub fn server_identity(config: &Config, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>> {
    identity("tls", [&config.tls_cert_file, &config.tls_key_file, &config.tls_key_file_pass], provider)
}

/// What the server shows when it is the client: a certificate for that purpose, or else its own, or else none.
pub fn client_identity(config: &Config, provider: &CryptoProvider) -> Result<Option<Arc<SingleCertAndKey>>> {
    if config.tls_client_cert_file.is_empty() {
        return (!config.tls_cert_file.is_empty()).then(|| server_identity(config, provider)).transpose();
    }
    let values = [&*config.tls_client_cert_file, &config.tls_client_key_file, &config.tls_client_key_file_pass];
    identity("tls-client", values, provider).map(Some)
}

/// The authorities whose certificates are trusted.
pub fn authorities(config: &Config) -> Result<Arc<RootCertStore>> {
    let (mut roots, file, dir) = (RootCertStore::empty(), &config.tls_ca_cert_file, &config.tls_ca_cert_dir);
    if !file.is_empty() {
        roots.add_parsable_certificates(certificates(file.as_ref()).context("tls-ca-cert-file")?);
    }
    if !dir.is_empty() {
        let entries = fs::read_dir(dir).with_context(|| format!("tls-ca-cert-dir: cannot read {dir}"))?;
        // As for OpenSSL, only the files that `openssl rehash` has named count: a stray certificate is not trusted.
        let paths = entries.flatten().map(|entry| entry.path()).filter(|path| is_hashed_name(path));
        roots.add_parsable_certificates(paths.filter_map(|path| certificates(&path).ok()).flatten());
    }
    ensure!(
        !roots.is_empty(),
        "certificates cannot be checked without an authority: set tls-ca-cert-file, or tls-ca-cert-dir to a directory \
         that `openssl rehash` has been run on"
    );
    Ok(Arc::new(roots))
}

/// Such as `5ed36f99.0`.
fn is_hashed_name(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, number)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && number.parse::<u32>().is_ok()
    })
}

pub fn common_name(certificate: &CertificateDer) -> Option<String> {
    Some(Certificate::from_der(certificate).ok()?.tbs_certificate().subject().common_name().ok()??.into())
}
