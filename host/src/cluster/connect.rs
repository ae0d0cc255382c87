//! Finds the cluster as kubectl does, and builds the connection pool.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{ClientBuilder, ConfigExt as _};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, kx_group};
use serde::Deserialize;
use tower::{ServiceBuilder, ServiceExt as _};

use super::request::Transport;
use super::{ApiError, Cluster};

const OLDEST_MINOR: u32 = 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("found no usable cluster configuration: {0}. Pass --kubeconfig or set KUBECONFIG, or try `offshoot local`")]
    Configuration(String),
    #[error(
        "cannot reach the cluster at {server}: {cause}. Check that it is up and that `kubectl version` works with the \
         same kubeconfig and context"
    )]
    Unreachable { server: String, cause: ApiError },
    #[error("the cluster at {server} runs Kubernetes {version}: upgrade it to 1.{OLDEST_MINOR} or later")]
    TooOld { server: String, version: String },
}

impl Cluster {
    /// Connects, and checks that the server answers and is new enough.
    pub async fn connect(connection: &Connection) -> Result<Self, ConnectError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        let unusable = |error: anyhow::Error| ConnectError::Configuration(error.to_string());
        let config = configuration(connection).await.map_err(unusable)?;
        let server = config.cluster_url.to_string();
        let cluster = Self::new(config.default_namespace.clone(), transport(config).map_err(unusable)?);
        match cluster.get_path::<Version>("/version").await {
            Err(cause) => Err(ConnectError::Unreachable { server, cause }),
            Ok(Version { git_version: version }) if is_too_old(&version) => {
                Err(ConnectError::TooOld { server, version })
            }
            Ok(_) => Ok(cluster),
        }
    }
}

fn is_too_old(version: &str) -> bool {
    let minor = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < OLDEST_MINOR)
}

async fn configuration(connection: &Connection) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
    let named = connection.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
    let kubeconfig = match connection.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        // A kubeconfig that was asked for must not give way to the Pod's own cluster.
        Err(_) if !named && connection.kubeconfig.is_none() => return Ok(Config::infer().await?),
        read => read?,
    };
    let entry = cluster_entry(&kubeconfig, connection.context.as_ref()).cloned().unwrap_or_default();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    // With its path, kube reads a rotated CA again. By itself it does so only inside a Pod.
    config.root_cert_file =
        entry.certificate_authority.filter(|_| entry.certificate_authority_data.is_none()).map(PathBuf::from);
    // kubectl does not apply HTTPS_PROXY to this machine, and kube does.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    if entry.proxy_url.is_none() && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())) {
        config.proxy_url = None;
    }
    Ok(config)
}

fn cluster_entry<'a>(kubeconfig: &'a Kubeconfig, context: Option<&String>) -> Option<&'a kube::config::Cluster> {
    let name = context.or(kubeconfig.current_context.as_ref())?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == *name)?.context.as_ref()?;
    kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()
}

/// rustls would offer P-384 first, which is far slower, for each of many connections.
#[expect(deprecated, reason = "it is the provider that kube would choose")]
fn prefer_x25519() {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    // This fails only if it has been done before.
    drop(CryptoProvider { kx_groups, ..ring::default_provider() }.install_default());
}

fn transport(mut config: Config) -> anyhow::Result<Transport> {
    prefer_x25519();
    let agent = http::HeaderValue::from_static(concat!("offshoot/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return Ok(Transport::Proxied(ClientBuilder::try_from(config)?.build()));
    }
    // kube's own client sets neither of these socket options.
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(30))
        .http1_max_buf_size(64 * 1024)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(client.map_err(tower::BoxError::from));
    Ok(Transport::Direct(tower::util::BoxCloneSyncService::new(service)))
}

#[cfg(test)]
mod tests {
    use super::is_too_old;

    #[test]
    fn servers_before_the_oldest_supported_are_refused() {
        assert!(is_too_old("v1.29.14-eks-1") && is_too_old("v1.9.0"));
        assert!(!is_too_old("v1.30.0+k3s1") && !is_too_old("v1.100.2") && !is_too_old("v2.0.0"));
    }
}
