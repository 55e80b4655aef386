//! The address that the client dials for each configured server.

use std::net::IpAddr;

use async_nats::{ConnectOptions, ServerAddr};
use nats_sink_model::record::Reason;
use rustls::ClientConfig;
use tokio::task::JoinSet;

use super::NatsConfig;
use super::config::ServerUrl;
use super::failure::Failure;
use super::tunnel::{self, Tunnel};

pub(super) struct Routes {
    servers: Vec<ServerAddr>,
    /// One for each server, or none.
    tunnels: Vec<Tunnel>,
}

/// A server as it really is, whatever the client dials.
pub(super) struct Target {
    pub server: ServerAddr,
    /// Its certificate must be for one of these.
    pub tls_names: Vec<String>,
}

fn is_unnamed(server: &ServerAddr) -> bool {
    server.host().parse::<IpAddr>().is_ok()
}

impl Routes {
    pub async fn open(
        config: &NatsConfig,
        tls: Option<&ClientConfig>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, Reason> {
        let seeds = config.seeds().iter();
        let mut servers: Vec<_> = seeds
            .map(|seed| address(seed, config))
            .collect::<Result<_, _>>()?;
        // Workers that share a config spread over the cluster.
        fastrand::shuffle(&mut servers);
        let mut tunnels = Vec::new();
        if config.has_websocket_headers() {
            let headers = tunnel::handshake_headers(config)?;
            let tls = tls.filter(|_| config.requires_tls());
            for server in &servers {
                tunnels.push(Tunnel::open(server, &headers, tls, tasks).await?);
            }
        }
        Ok(Self { servers, tunnels })
    }

    pub fn seeds(&self) -> Vec<ServerAddr> {
        match self.tunnels.as_slice() {
            [] => self.servers.clone(),
            tunnels => tunnels
                .iter()
                .map(|tunnel| tunnel.entrance.clone())
                .collect(),
        }
    }

    pub fn secure(
        &self,
        options: ConnectOptions,
        config: &NatsConfig,
        tls: Option<ClientConfig>,
    ) -> ConnectOptions {
        if !self.tunnels.is_empty() {
            // The tunnels do the TLS. A server that has none would be dialled without the headers.
            return options.ignore_discovered_servers();
        }
        let Some(tls) = tls else {
            return options;
        };
        let mut options = options.tls_client_config(tls);
        // Seeds with no name leave the rest of the cluster none to be checked against. An address
        // will do, unless the authorities are public: those vouch for other people's addresses too.
        let is_private = config.tls_ca_file.is_some() || !config.tls_verify;
        if is_private && self.servers.iter().all(is_unnamed) {
            options = options.verify_discovered_servers_by_ip();
        }
        if config.tls_first {
            options.tls_first()
        } else if config.requires_tls() {
            options
        } else {
            options.tls_optional()
        }
    }

    fn tunnel_at(&self, dialled: &ServerAddr) -> Option<(&Tunnel, &ServerAddr)> {
        let mut pairs = self.tunnels.iter().zip(&self.servers);
        pairs.find(|(tunnel, _)| tunnel.entrance == *dialled)
    }

    fn server_at<'a>(&'a self, dialled: &'a ServerAddr) -> &'a ServerAddr {
        self.tunnel_at(dialled)
            .map_or(dialled, |(_, server)| server)
    }

    /// As in the client, a member that the cluster announces by address answers to a seed's name.
    pub fn target(&self, dialled: &ServerAddr) -> Target {
        let server = self.server_at(dialled);
        let is_announced = is_unnamed(server) && !self.servers.contains(server);
        let named = self
            .servers
            .iter()
            .filter(|seed| is_announced && !is_unnamed(seed));
        let mut tls_names: Vec<_> = named.map(|seed| seed.host().to_owned()).collect();
        if tls_names.is_empty() {
            tls_names.push(server.host().to_owned());
        }
        let server = server.clone();
        Target { server, tls_names }
    }

    /// The server for a log, without the path and query, which may hold a token.
    pub fn name(&self, dialled: &ServerAddr) -> String {
        let server = self.server_at(dialled);
        let url = server.clone().into_inner();
        let host = url.host_str().unwrap_or_default();
        format!("{}://{host}:{}", server.scheme(), server.port())
    }

    /// Why an attempt failed. Behind a tunnel the client sees only that it was hung up on.
    pub fn failure(&self, dialled: &ServerAddr, client_error: &str) -> Failure {
        let beyond = self
            .tunnel_at(dialled)
            .and_then(|(tunnel, _)| tunnel.take_error());
        Failure::new(
            &self.name(dialled),
            beyond.as_deref().unwrap_or(client_error),
        )
    }
}

fn address(seed: &ServerUrl, config: &NatsConfig) -> Result<ServerAddr, Reason> {
    let field = if config.urls.is_empty() {
        "nats.url"
    } else {
        "an entry of nats.urls"
    };
    let mut url = seed
        .parse()
        .map_err(|problem| format!("{field} {problem}"))?;
    if url.scheme() == "ws" && config.requires_tls() {
        // It fails only between schemes of different kinds.
        let _ = url.set_scheme("wss");
    }
    ServerAddr::from_url(url).map_err(Reason::new)
}
