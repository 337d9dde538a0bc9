//! Protocol versions and cipher suites, by OpenSSL's names for them.

use anyhow::{Result, bail, ensure};
use ebb_engine::config::Config;
use rustls::crypto::ring::cipher_suite::*;
use rustls::crypto::{CryptoProvider, ring};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

/// A suite, with its name and those of the classes that it is in.
type Named = (SupportedCipherSuite, &'static str);

/// The classes that every suite is in.
const COMMON: &str = "DEFAULT ALL HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

static TLS12_SUITES: [Named; 6] = [
    (TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AESGCM AES256"),
    (TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AESGCM AES256"),
    (TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20"),
    (TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20"),
    (TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AESGCM AES128"),
    (TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AESGCM AES128"),
];

static TLS13_SUITES: [Named; 3] = [
    (TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384"),
    (TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256"),
    (TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256"),
];

/// The suites that a list such as `ECDHE+AESGCM:!AES128` leaves. As in OpenSSL, a name that matches none is skipped.
fn select(directive: &str, list: &str, suites: &[Named]) -> Result<Vec<SupportedCipherSuite>> {
    let (mut chosen, mut banned) = (Vec::new(), Vec::new());
    for item in if list.is_empty() { "ALL" } else { list }.split([':', ',', ' ']) {
        let classes = item.trim_start_matches(['!', '-', '+']).split('+');
        let is_in = |names: &str, class| names.split(' ').chain(COMMON.split(' ')).any(|name| name == class);
        for &(suite, _) in suites.iter().filter(|(_, names)| classes.clone().all(|class| is_in(names, class))) {
            let place = chosen.iter().position(|&other| other == suite);
            match (item.as_bytes()[0], place) {
                (b'!', _) => banned.push(suite),
                (b'-', Some(place)) => _ = chosen.remove(place),
                (b'+', Some(place)) => chosen[place..].rotate_left(1),
                (b'-' | b'+', None) | (_, Some(_)) => {}
                (_, None) => chosen.push(suite),
            }
        }
    }
    chosen.retain(|suite| !banned.contains(suite));
    let names: Vec<_> = suites.iter().filter_map(|(_, names)| names.split(' ').next()).collect();
    ensure!(!chosen.is_empty(), "{directive}: it leaves none of those that Ebb has: {}", names.join(":"));
    Ok(chosen)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler")]
pub fn provider(config: &Config) -> Result<CryptoProvider> {
    let mut cipher_suites = select("tls-ciphersuites", &config.tls_ciphersuites, &TLS13_SUITES)?;
    cipher_suites.extend(select("tls-ciphers", &config.tls_ciphers, &TLS12_SUITES)?);
    Ok(CryptoProvider { cipher_suites, ..ring::default_provider() })
}

pub fn versions(config: &Config) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let mut versions = Vec::new();
    for name in &config.tls_protocols {
        match &*name.to_lowercase() {
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1.3" => versions.push(&TLS13),
            "tlsv1" | "tlsv1.1" => {}
            _ => bail!("tls-protocols: '{name}' is not TLSv1.2 or TLSv1.3"),
        }
    }
    ensure!(versions.is_empty() == config.tls_protocols.is_empty(), "tls-protocols: Ebb has TLSv1.2 and TLSv1.3 only");
    Ok(if versions.is_empty() { rustls::ALL_VERSIONS.to_vec() } else { versions })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cipher_list_adds_removes_bans_and_reorders() {
        for (list, indexes) in [
            ("DEFAULT:!MEDIUM:@STRENGTH", &[0, 1, 2, 3, 4, 5][..]),
            ("DHE-RSA-AES128-SHA:ECDHE-RSA-AES128-GCM-SHA256, ECDHE+CHACHA20", &[5, 2, 3]),
            ("!AES128:ALL:-aRSA:+AES256", &[2, 0]),
        ] {
            let wanted: Vec<_> = indexes.iter().map(|&index| TLS12_SUITES[index].0).collect();
            assert_eq!(select("", list, &TLS12_SUITES).unwrap(), wanted, "{list}");
        }
        assert!(select("", "RC4::!", &TLS12_SUITES).unwrap_err().to_string().contains("leaves none"));
    }
}
