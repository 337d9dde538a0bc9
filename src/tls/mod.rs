//! TLS: from the `tls-*` directives to what each new connection is set up with.

mod ciphers;
mod files;
mod session;
mod verifier;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ebb_engine::config::{ClientCertificates, Config};
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, StoresServerSessions, WebPkiClientVerifier};
use rustls::{ClientConfig, ServerConfig};

pub use session::Session;

/// For the connections that are accepted on `tls-port`, and those that are made under `tls-replication`.
pub struct Setup {
    pub server: Option<Arc<ServerConfig>>,
    pub client: Option<Arc<ClientConfig>>,
}

impl Setup {
    /// Reads the files that the settings name, if anything needs them.
    pub fn new(config: &Config) -> Result<Self> {
        let server = (config.tls_port != 0).then(|| server_config(config)).transpose()?;
        Ok(Self { server, client: config.tls_replication.then(|| client_config(config)).transpose()? })
    }
}

fn client_config(config: &Config) -> Result<Arc<ClientConfig>> {
    let provider = Arc::new(ciphers::provider(config)?);
    let algorithms = provider.signature_verification_algorithms;
    let verifier = verifier::AnyName { authorities: files::authorities(config)?, algorithms };
    let identity = files::client_identity(config, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&ciphers::versions(config)?)
        .context("tls-protocols")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    }))
}

fn server_config(config: &Config) -> Result<Arc<ServerConfig>> {
    let provider = Arc::new(ciphers::provider(config)?);
    let identity = files::server_identity(config, &provider)?;
    let verifier =
        || files::authorities(config).map(|it| WebPkiClientVerifier::builder_with_provider(it, provider.clone()));
    let verifier = match config.tls_auth_clients {
        ClientCertificates::No => WebPkiClientVerifier::no_client_auth(),
        ClientCertificates::Optional => verifier()?.allow_unauthenticated().build()?,
        ClientCertificates::Yes => verifier()?.build()?,
    };
    let mut server = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&ciphers::versions(config)?)
        .context("tls-protocols")?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity);
    server.ignore_client_order = config.tls_prefer_server_ciphers;
    server.session_storage = if config.tls_session_caching {
        Arc::new(SessionCache::new(config))
    } else {
        Arc::new(NoServerSessionStorage {})
    };
    Ok(Arc::new(server))
}

/// Sessions that clients may resume, each for a limited time, since resuming does not check the certificate again.
#[derive(Debug)]
struct SessionCache {
    /// Each value is followed by the second, counted from `started`, at which it was stored.
    sessions: Arc<ServerSessionMemoryCache>,
    started: Instant,
    lifetime: Duration,
}

impl SessionCache {
    /// The cache's table is allocated up front, so it cannot be without a bound.
    const MOST: usize = 1 << 17;

    fn new(config: &Config) -> Self {
        let size = Some(config.tls_session_cache_size).filter(|size| (1..Self::MOST).contains(size));
        let sessions = ServerSessionMemoryCache::new(size.unwrap_or(Self::MOST));
        Self { sessions, started: Instant::now(), lifetime: Duration::from_secs(config.tls_session_cache_timeout) }
    }

    fn if_fresh(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let (value, &second) = stored.split_last_chunk()?;
        (self.started.elapsed() < Duration::from_secs(u64::from_le_bytes(second)) + self.lifetime).then(|| value.into())
    }
}

impl StoresServerSessions for SessionCache {
    fn put(&self, key: Vec<u8>, value: Vec<u8>) -> bool {
        self.sessions.put(key, [&value[..], &self.started.elapsed().as_secs().to_le_bytes()].concat())
    }

    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.if_fresh(&self.sessions.get(key)?)
    }

    fn take(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.if_fresh(&self.sessions.take(key)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}
