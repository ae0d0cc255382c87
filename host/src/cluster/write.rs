//! The only code that changes anything in Kubernetes. No write starts outside a term of leadership.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::read::{decode, parse};
use super::request::{Call, collection_url, escaped, object_url};
use super::{ApiError, Cluster, Mandate, Term};
use crate::object::{Kind, Name, Object, escape_controls};

/// For each writer, so that a busy plugin cannot make another wait.
const WRITES_IN_FLIGHT: usize = 96;

/// Which part of an object a patch goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

/// Writes as one field manager. A body that holds `metadata.uid` and `metadata.resourceVersion` is
/// guarded by them. Unknown fields are errors.
#[derive(Clone)]
pub struct Writer {
    cluster: Cluster,
    mandate: Mandate,
    /// When the only term in which it may write began; none for any term.
    term_began: Option<std::time::Instant>,
    parameters: Arc<str>,
    in_flight: Arc<Semaphore>,
    /// Set by a 429, which speaks for all our writes.
    not_before: Arc<Mutex<Option<Instant>>>,
}

impl Writer {
    pub fn new(cluster: &Cluster, mandate: &Mandate, manager: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            mandate: mandate.clone(),
            term_began: None,
            parameters: format!("fieldManager={}", escaped(manager)).into(),
            in_flight: Arc::new(Semaphore::new(WRITES_IN_FLIGHT)),
            not_before: Arc::default(),
        }
    }

    /// A writer for what was decided in this term, which must not be sent in the next.
    pub fn during(&self, term: Term) -> Self {
        Self { term_began: Some(term.began), ..self.clone() }
    }

    /// A writer whose applies, patches and creates are checked by the server and then dropped.
    pub fn dry_run(&self) -> Self {
        Self { parameters: format!("{}&dryRun=All", self.parameters).into(), ..self.clone() }
    }

    /// Server-side apply, taking fields from other managers. With `resourceVersion: "1"` it only
    /// creates, and answers 409 if the name is taken.
    pub async fn apply(&self, kind: &Kind, name: &Name, body: &impl Serialize) -> Result<Object, ApiError> {
        // An apply refuses unknown fields by itself, and validating would parse its body a second time.
        let url = format!("{}?force=true&fieldValidation=Ignore&{}", object_url(kind, name), self.parameters);
        self.stored(kind, &self.send("apply", kind, Method::PATCH, url, "application/apply-patch+yaml", body).await?)
    }

    /// A merge patch or, if it is a list, a JSON patch. Neither creates.
    pub async fn patch(&self, kind: &Kind, name: &Name, part: Part, patch: &Value) -> Result<Object, ApiError> {
        let subresource = if part == Part::Status { "/status" } else { "" };
        let url = format!("{}{subresource}?fieldValidation=Strict&{}", object_url(kind, name), self.parameters);
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.stored(kind, &self.send("patch", kind, Method::PATCH, url, content_type, patch).await?)
    }

    pub async fn create(&self, kind: &Kind, namespace: Option<&str>, body: &Value) -> Result<Object, ApiError> {
        let url = format!("{}?fieldValidation=Strict&{}", collection_url(kind, namespace), self.parameters);
        self.stored(kind, &self.send("create", kind, Method::POST, url, "application/json", body).await?)
    }

    /// Whether the server would accept this body as a new object, were its name free.
    pub async fn would_create(&self, kind: &Kind, name: &Name, body: &Value) -> Result<(), ApiError> {
        match self.dry_run().create(kind, name.namespace(), body).await {
            // The name is checked last, so this refusal vouches for the body.
            Err(error) if error.is(409) => Ok(()),
            reply => reply.map(drop),
        }
    }

    /// Deletes this very version of the object, and its dependents in the background. Returns what
    /// is left of it if finalizers or a grace period keep it for now.
    pub async fn delete(&self, kind: &Kind, object: &Object) -> Result<Option<Object>, ApiError> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": object.uid(), "resourceVersion": object.version()},
        });
        let url = object_url(kind, object.name());
        let reply = match self.send("delete", kind, Method::DELETE, url, "application/json", &options).await {
            Err(error) if error.is(404) => return Ok(None),
            reply => reply?,
        };
        let whole: Value = decode(&reply)?;
        let metadata = &whole["metadata"];
        let lingers = metadata["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty())
            || metadata["deletionGracePeriodSeconds"].as_i64().is_some_and(|seconds| seconds > 0)
            || kind.is("", "Namespace");
        (lingers && metadata["deletionTimestamp"].is_string()).then(|| parse(kind, &reply)).transpose()
    }

    fn stored(&self, kind: &Kind, reply: &str) -> Result<Object, ApiError> {
        parse(kind, reply).inspect(|object| self.cluster.echoes.expect(reply, object))
    }

    async fn send(
        &self,
        verb: &'static str,
        kind: &Kind,
        method: Method,
        url: String,
        content_type: &'static str,
        body: &impl Serialize,
    ) -> Result<String, ApiError> {
        let term = self.mandate.term().filter(|term| self.term_began.is_none_or(|began| began == term.began));
        let term = term.ok_or(ApiError::NotLeader)?;
        // The server reads an apply as YAML.
        let body = escape_controls(&serde_json::to_string(body).map_err(ApiError::unanswered)?).as_bytes().to_vec();
        let write = async {
            let _slot = self.in_flight.acquire().await;
            let not_before = *self.not_before.lock();
            if let Some(time) = not_before.filter(|time| *time > Instant::now()) {
                tokio::time::sleep_until(time + Duration::from_millis(fastrand::u64(..250))).await;
            }
            if self.mandate.term().is_none_or(|current| current.began != term.began) {
                return Err(ApiError::NotLeader);
            }
            self.cluster.fetch(Call { method, content_type, body, ..Call::read(verb, Some(kind), url) }).await
        };
        // Dropping the request at the deadline also stops one that is still waiting to connect.
        let reply = tokio::select! {
            biased;
            () = self.mandate.outlived(term) => Err(ApiError::NotLeader),
            reply = write => reply,
        };
        if let Some(wait) = reply.as_ref().err().and_then(ApiError::retry_after) {
            *self.not_before.lock() = Some(Instant::now() + wait);
        }
        reply
    }
}
