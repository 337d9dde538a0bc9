//! `http-port`: metrics, a health check and the dashboard.
//!
//! Each request is a client of the server like any other, with the request's user and password, and runs only commands
//! that read. So passwords and ACLs apply with nothing written here for them.

mod api;
mod client;
mod metrics;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ebb_engine::Engine;
use oxhttp::model::header::{self, HeaderValue};
use oxhttp::model::uri::Authority;
use oxhttp::model::{Body, Method, Request, Response, StatusCode, Version};

use crate::host::System;
use client::Client;

const MOST_CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const ASSETS: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/dashboard.css", STYLE, include_str!("assets/dashboard.css")),
    ("/dashboard.js", SCRIPT, include_str!("assets/dashboard.js")),
    ("/charts.js", SCRIPT, include_str!("assets/charts.js")),
    ("/format.js", SCRIPT, include_str!("assets/format.js")),
    ("/uplot/uPlot.iife.min.js", SCRIPT, include_str!("assets/uplot/uPlot.iife.min.js")),
    ("/uplot/uPlot.min.css", STYLE, include_str!("assets/uplot/uPlot.min.css")),
    ("/uplot/LICENSE", TEXT, include_str!("assets/uplot/LICENSE")),
];
/// The page can load nothing from elsewhere, and run no script that a key's name might smuggle in.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Why a request gets no page.
#[derive(Debug)]
struct Refusal(StatusCode, String);

struct Site {
    engine: Arc<Engine>,
    system: Arc<System>,
    address: SocketAddr,
}

/// Starts listening, if `http-port` is set.
pub fn start(engine: &Arc<Engine>, system: &Arc<System>) -> Result<()> {
    let config = engine.config();
    for host in config.http_bind.iter().filter(|_| config.http_port != 0) {
        let listen = || {
            let name = if host == "*" { "0.0.0.0" } else { host };
            let address = (name, config.http_port).to_socket_addrs()?.next().context("it has no address")?;
            let site = Site { engine: engine.clone(), system: system.clone(), address };
            let server = oxhttp::Server::new(move |request| site.respond(request)).bind(address);
            server.with_global_timeout(PATIENCE).with_max_concurrent_connections(MOST_CONNECTIONS).spawn()?;
            anyhow::Ok(address)
        };
        let address =
            listen().with_context(|| format!("http-port: cannot listen on {host} port {}", config.http_port))?;
        tracing::info!("The dashboard is at http://{address}/");
    }
    Ok(())
}

impl Site {
    fn respond(&self, request: &mut Request<Body>) -> Response<Body> {
        let (status, kind, text) = match self.page(request) {
            Ok((kind, text)) => (StatusCode::OK, kind, text),
            Err(Refusal(status, why)) => (status, TEXT, why + "\n"),
        };
        // One request to a connection, so that idle ones never hold the few that there are. Version 1.0 says so.
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        let response = Response::builder()
            .version(Version::HTTP_10)
            .status(status)
            .header(header::CONTENT_TYPE, kind)
            .header(header::CACHE_CONTROL, "no-store")
            .header(header::CONTENT_SECURITY_POLICY, POLICY)
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        let response = match status {
            StatusCode::UNAUTHORIZED => {
                response.header(header::WWW_AUTHENTICATE, r#"Basic realm="Ebb", charset="UTF-8""#)
            }
            StatusCode::METHOD_NOT_ALLOWED => response.header(header::ALLOW, "GET, HEAD"),
            _ => response,
        };
        let body = if request.method() == Method::HEAD { Body::empty() } else { text.into() };
        response.body(body).expect("the headers are constants")
    }

    /// The content type and the text.
    fn page(&self, request: &Request<Body>) -> Result<(&'static str, String), Refusal> {
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "This port is read-only.".into()));
        }
        self.check_protected_mode(request)?;
        let mut client = Client::log_in(&self.system.doors[0], credentials(request))?;
        let (path, query) = (request.uri().path(), api::Query(request.uri().query().unwrap_or_default()));
        let json = |value: serde_json::Value| ("application/json", value.to_string());
        match path {
            "/healthz" => client.run(&[b"PING"]).map(|_| (TEXT, "ok\n".into())),
            "/metrics" => Ok((metrics::CONTENT_TYPE, metrics::text(&mut client)?)),
            "/api/info" => Ok(json(client.info("default")?.into_iter().collect())),
            "/api/insight" => api::insight(&mut client, &query).map(json),
            "/api/why" => api::why(&mut client, &query).map(json),
            _ => match ASSETS.iter().find(|asset| asset.0 == path) {
                Some(&(_, kind, text)) => Ok((kind, text.into())),
                None => Err(Refusal(StatusCode::NOT_FOUND, "The pages are /, /metrics and /healthz.".into())),
            },
        }
    }

    /// With no password, only this machine is served. Its browser must use a name that no web site can point here.
    fn check_protected_mode(&self, request: &Request<Body>) -> Result<(), Refusal> {
        let config = self.engine.config();
        let is_own_name = |host: &HeaderValue| {
            let name = Authority::try_from(host.as_bytes()).map_or_default(|it| it.host().to_ascii_lowercase());
            name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        };
        let is_local = self.address.ip().is_loopback() && request.headers().get(header::HOST).is_none_or(is_own_name);
        if config.protected_mode && config.users.default_user().takes_any_password && !is_local {
            let why = "Ebb is in protected mode: it has no password, so it serves HTTP only on a loopback http-bind, as \
                       localhost or by address. Set requirepass, or, if the network is trusted, set protected-mode to no.";
            return Err(Refusal(StatusCode::FORBIDDEN, why.into()));
        }
        Ok(())
    }
}

/// The user and password of HTTP's Basic scheme.
fn credentials(request: &Request<Body>) -> Option<[Vec<u8>; 2]> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = pair.split_at(memchr::memchr(b':', &pair)?);
    Some([if user.is_empty() { b"default" } else { user }.into(), password[1..].into()])
}
