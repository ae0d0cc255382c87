//! Sends one request, with a deadline, and counts it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt as _, Full};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt as _};

use super::ApiError;
use super::backlog::UnderWay;
use super::echoes::Echoes;
use crate::metrics::METRICS;
use crate::object::{Kind, Name, Text};

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

pub(super) enum Transport {
    Direct(BoxCloneSyncService<Request<Full<Bytes>>, Response<hyper::body::Incoming>, BoxError>),
    Proxied(kube::Client),
}

/// A handle on the connection pool; clones share it.
#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    default_namespace: Text,
    plugin: Text,
    denials: Arc<AtomicU64>,
    pub(super) echoes: Arc<Echoes>,
    pub(super) timeout: Duration,
}

pub(super) struct Call<'a> {
    pub verb: &'static str,
    pub kind: Option<&'a Kind>,
    pub method: Method,
    pub url: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl<'a> Call<'a> {
    pub fn read(verb: &'static str, kind: Option<&'a Kind>, url: String) -> Self {
        let json = "application/json";
        Self { verb, kind, method: Method::GET, url, accept: json, content_type: json, body: Vec::new() }
    }
}

impl Cluster {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

    pub(super) fn new(default_namespace: String, transport: Transport) -> Self {
        Self {
            transport: Arc::new(transport),
            default_namespace: default_namespace.into(),
            plugin: "".into(),
            denials: Arc::default(),
            echoes: Arc::default(),
            timeout: Self::DEFAULT_TIMEOUT,
        }
    }

    /// The namespace of the kubeconfig's context, or the Pod's own.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// How long a request may take, and so how long a dead connection can go unnoticed.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A handle whose requests are counted for this plugin.
    pub fn for_plugin(&self, plugin: &Text) -> Self {
        Self { plugin: plugin.clone(), ..self.clone() }
    }

    /// A handle whose [`Self::denials`] count only its own requests and those of its clones.
    pub fn with_own_denials(self) -> Self {
        Self { denials: Arc::default(), ..self }
    }

    /// How many requests were answered with 403.
    pub fn denials(&self) -> u64 {
        self.denials.load(Ordering::Relaxed)
    }

    /// The body of a successful reply.
    pub(super) async fn fetch(&self, call: Call<'_>) -> Result<String, ApiError> {
        let _under_way = UnderWay::begin();
        let body = self.in_time(async { collect(self.send(call).await?).await }).await?;
        String::from_utf8(body.into()).map_err(ApiError::unanswered)
    }

    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let late = |_| ApiError::Unanswered(format!("waited {}", humantime::format_duration(self.timeout)));
        tokio::time::timeout(self.timeout, work).await.map_err(late)?
    }

    /// A successful reply, whose body is still to be read.
    pub(super) async fn send(&self, call: Call<'_>) -> Result<Body, ApiError> {
        let request = Request::builder()
            .method(call.method)
            .uri(call.url)
            .header(header::ACCEPT, header::HeaderValue::from_static(call.accept))
            .header(header::CONTENT_TYPE, header::HeaderValue::from_static(call.content_type))
            .body(Bytes::from(call.body))
            .map_err(ApiError::unanswered)?;
        let reply = match &*self.transport {
            Transport::Direct(service) => {
                let reply = service.clone().oneshot(request.map(Full::new)).await;
                reply.map(|reply| reply.map(|body| body.map_err(BoxError::from).boxed_unsync()))
            }
            Transport::Proxied(client) => {
                let reply = client.send(request.map(kube::client::Body::from)).await.map_err(BoxError::from);
                reply.map(|reply| reply.map(|body| body.map_err(BoxError::from).boxed_unsync()))
            }
        };
        let labels = vec![
            ("plugin", self.plugin.to_string()),
            ("verb", call.verb.to_owned()),
            ("kind", call.kind.map(Kind::to_string).unwrap_or_default()),
            ("code", reply.as_ref().map_or("none".into(), |reply| reply.status().as_str().to_owned())),
        ];
        METRICS.requests.get_or_create(&labels).inc();
        let (head, body) = reply.map_err(ApiError::unanswered)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        self.denials.fetch_add((head.status == http::StatusCode::FORBIDDEN).into(), Ordering::Relaxed);
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(ApiError::refused(Some(head.status), &collect(body).await?, seconds))
    }
}

async fn collect(body: Body) -> Result<Bytes, ApiError> {
    Ok(body.collect().await.map_err(ApiError::unanswered)?.to_bytes())
}

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) fn escaped(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

pub(super) fn group_url(kind: &Kind) -> String {
    match &*kind.group {
        "" => format!("/api/{}", escaped(&kind.version)),
        group => format!("/apis/{}/{}", escaped(group), escaped(&kind.version)),
    }
}

pub(super) fn collection_url(kind: &Kind, namespace: Option<&str>) -> String {
    match namespace.filter(|_| kind.namespaced) {
        Some(namespace) => format!("{}/namespaces/{}/{}", group_url(kind), escaped(namespace), escaped(&kind.plural)),
        None => format!("{}/{}", group_url(kind), escaped(&kind.plural)),
    }
}

pub(super) fn object_url(kind: &Kind, name: &Name) -> String {
    format!("{}/{}", collection_url(kind, name.namespace()), escaped(&name.name))
}
