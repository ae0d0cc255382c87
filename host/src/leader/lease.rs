//! The Lease as it is stored. Every change is guarded by the version that it was decided on.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Mandate, Part, Query, Writer};
use crate::object::{Kind, Name, Object, ResourceVersion, Selection};

pub fn lease_kind() -> Kind {
    Kind::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

pub fn lease_name(instance: &str) -> String {
    format!("offshoot-{instance}")
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    holder_identity: String,
    lease_duration_seconds: Option<u32>,
    lease_transitions: i32,
    /// Never read as a time: all that matters is that it changes.
    renew_time: Option<String>,
}

impl Spec {
    pub fn holder(&self) -> Option<&str> {
        Some(self.holder_identity.as_str()).filter(|holder| !holder.is_empty())
    }

    /// The holder's own setting, which its deadline is shorter than.
    pub fn duration(&self) -> Option<Duration> {
        self.lease_duration_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Lease {
    pub version: ResourceVersion,
    pub spec: Spec,
}

impl Lease {
    pub fn of(object: &Object) -> Self {
        Self { version: object.version().clone(), spec: Spec::deserialize(&object.value()["spec"]).unwrap_or_default() }
    }
}

pub(super) struct LeaseClient {
    pub name: Name,
    /// Of this process, so that one which replaces it under the same host name is a stranger.
    pub identity: String,
    duration: Duration,
    cluster: Cluster,
    writer: Writer,
}

impl LeaseClient {
    pub fn new(cluster: Cluster, name: Name, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "offshoot".into());
        let identity = format!("{host}_{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)));
        let writer = Writer::new(&cluster, &Mandate::forever(), "offshoot");
        Self { name, identity, duration, cluster, writer }
    }

    /// By name, which is what a Role with `resourceNames` permits.
    pub fn query(&self) -> Query {
        let fields = format!("metadata.name={}", self.name.name).parse().unwrap_or_default();
        Query {
            selection: Selection { fields, ..Selection::all(lease_kind()) },
            namespace: Some(self.name.namespace.clone()),
        }
    }

    pub fn holds(&self, lease: &Lease) -> bool {
        lease.spec.holder_identity == self.identity
    }

    pub async fn read(&self) -> Result<Option<Lease>, ApiError> {
        Ok(self.cluster.get(&lease_kind(), &self.name).await?.as_ref().map(Lease::of))
    }

    /// Creates, takes or renews the Lease, provided that it still is as given.
    pub async fn claim(&self, lease: Option<&Lease>) -> Result<Lease, ApiError> {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_millis().div_ceil(1000),
            "renewTime": now,
        });
        if !lease.is_some_and(|lease| self.holds(lease)) {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] = lease.map_or(0, |lease| lease.spec.lease_transitions.saturating_add(1)).into();
        }
        match lease {
            Some(lease) => self.update(lease, spec).await,
            None => self.create(spec).await,
        }
    }

    pub async fn free(&self, lease: &Lease) -> Result<Lease, ApiError> {
        self.update(lease, json!({"holderIdentity": ""})).await
    }

    /// An apply, unlike a POST, can be permitted for one name only.
    async fn create(&self, spec: Value) -> Result<Lease, ApiError> {
        let kind = lease_kind();
        let metadata = json!({"name": self.name.name, "resourceVersion": "1"});
        let body = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec});
        Ok(Lease::of(&self.writer.apply(&kind, &self.name, &body).await?))
    }

    async fn update(&self, lease: &Lease, spec: Value) -> Result<Lease, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": lease.version}, "spec": spec});
        Ok(Lease::of(&self.writer.patch(&lease_kind(), &self.name, Part::Main, &patch).await?))
    }
}
