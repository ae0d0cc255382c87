//! The CRD that a plugin defines. It is never deleted, and only an accepted release narrows it.
//!
//! It is the host's to write for as long as no other field manager has a share in its spec.

mod defaults;
mod leaving;
mod schema;
mod steward;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::defaults::fetch_defaults;
pub use self::steward::Steward;
use super::verdict::Verdict;
use crate::cluster::{ApiError, Cluster, Writer};
use crate::object::mark::{self, Digest};
use crate::object::{Manifest, Name};
use crate::records::crd_kind;

/// How long the server may take to serve what it has stored. After that, the watches keep trying.
const SERVING_DELAY: Duration = Duration::from_secs(10);
const CREATE_ONLY: &str = "1";

enum Live {
    Absent,
    Ours(Value),
    /// With the schema that is served for the plugin's version.
    Foreign(Option<Value>),
}

/// What [`Steward::prepare`] found and did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prepared {
    /// What [`Steward::replace`] would drop.
    pub dropped: Vec<String>,
    /// Whether fields were added, whose defaults cached parents do not show yet.
    pub widened: bool,
    /// Whether [`Steward::replace`] has anything to do.
    pub differs: bool,
    /// The dropped versions that are still served, which [`Steward::end_versions`] would end.
    pub leaving: Vec<String>,
}

struct Definition<'a> {
    cluster: &'a Cluster,
    writer: &'a Writer,
    manifest: &'a Manifest,
    wanted: &'a Value,
    name: Name,
}

impl<'a> Definition<'a> {
    /// None if the plugin defines no CRD.
    fn of(cluster: &'a Cluster, writer: &'a Writer, manifest: &'a Manifest) -> Option<Self> {
        let kind = &manifest.parent.kind;
        let name = Name::new("", &format!("{}.{}", kind.plural, kind.group));
        Some(Self { cluster, writer, manifest, wanted: manifest.crd.as_ref()?, name })
    }

    /// Sees to it that the release can run, by changes that lose nothing.
    async fn prepare(&self) -> Result<Prepared, Verdict> {
        match self.try_prepare().await {
            // Another instance was installing it at the same time.
            Err(verdict) if verdict.reason == "CrdChanged" => self.try_prepare().await,
            prepared => prepared,
        }
    }

    async fn try_prepare(&self) -> Result<Prepared, Verdict> {
        let live = match self.read().await? {
            Live::Absent => {
                let written = self.write("installed", CREATE_ONLY, &self.wanted["spec"]).await;
                return written.map(|()| Prepared::default()).map_err(|error| self.unwritten(error, None));
            }
            Live::Foreign(served) => {
                let lack = self.lack(
                    served.as_ref(),
                    "The host does not manage it: apply the output of `offshoot manifests crds`",
                );
                return lack.map_or(Ok(Prepared::default()), Err);
            }
            Live::Ours(live) => live,
        };
        let spec = schema::widened(&live, self.wanted);
        let widened = spec != live["spec"];
        if widened {
            self.write("added to", version(&live), &spec).await.map_err(|error| self.unwritten(error, Some(&live)))?;
        } else if live["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|it| it["type"] != "Established" || it["status"] != "True")
        {
            self.until_served(None).await;
        }
        let (dropped, leaving) = (schema::dropped(&live, self.wanted), leaving::leaving(&live, self.wanted));
        Ok(Prepared { dropped, widened, differs: !self.is_final(&live), leaving })
    }

    /// Makes the CRD what the release defines, dropping no more than is `approved`.
    async fn replace(&self, approved: &[String]) -> Result<(), Verdict> {
        let live = match self.read().await? {
            Live::Ours(live) if !self.is_final(&live) => live,
            _ => return Ok(()),
        };
        if schema::dropped(&live, self.wanted).iter().any(|dropped| !approved.contains(dropped)) {
            return Err(Verdict::waiting("CrdChanged", format!("the CRD {} changed during the trial", self.name)));
        }
        match self.write("updated", version(&live), &leaving::replaced(&live, self.wanted)).await {
            Err(error) if error.is(403) => {
                tracing::warn!("the CRD {} has the fields needed, and stays as it is: {error}", self.name)
            }
            written => written.map_err(|error| self.unwritten(error, Some(&live)))?,
        }
        Ok(())
    }

    async fn end_versions(&self, unused: &[String]) -> Result<(), Verdict> {
        let Live::Ours(live) = self.read().await? else { return Ok(()) };
        let mut names = leaving::leaving(&live, self.wanted);
        names.retain(|name| unused.contains(name));
        if names.is_empty() {
            return Ok(());
        }
        let done = format!("dropped version {} from", names.join(" and "));
        let written = self.write(&done, version(&live), &leaving::ended(&live, &names)).await;
        written.map_err(|error| self.unwritten(error, Some(&live)))
    }

    fn is_final(&self, live: &Value) -> bool {
        live["metadata"]["annotations"][mark::HASH]
            == Digest::of_json(&leaving::replaced(live, self.wanted)).to_string()
    }

    async fn read(&self) -> Result<Live, Verdict> {
        let unread = |error| Verdict::waiting("ApiError", format!("cannot read the CRD {}: {error}", self.name));
        match self.cluster.get_whole(&crd_kind(), &self.name).await {
            Ok(None) => Ok(Live::Absent),
            Ok(Some(live)) if is_ours(&live, &self.manifest.name) => Ok(Live::Ours(live)),
            Ok(Some(live)) => Ok(Live::Foreign(schema::served(&live, &self.manifest.parent.kind.version).cloned())),
            Err(error) if error.is(403) => self.published().await.map(Live::Foreign).map_err(unread),
            Err(error) => Err(unread(error)),
        }
    }

    /// The schema in the server's OpenAPI document, which a host with namespaced Roles may read too.
    async fn published(&self) -> Result<Option<Value>, ApiError> {
        let kind = &self.manifest.parent.kind;
        let document: Value = match self.cluster.get_path(&format!("/openapi/v3/apis/{}", kind.api_version())).await {
            Err(error) if error.is(404) => return Ok(None),
            document => document?,
        };
        let named = json!([{"group": kind.group, "version": kind.version, "kind": kind.name}]);
        let mut schemas =
            document["components"]["schemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
        Ok(schemas.find(|schema| schema["x-kubernetes-group-version-kind"] == named).cloned())
    }

    /// What keeps the release from running on a CRD that serves this schema, if anything does.
    fn lack(&self, served: Option<&Value>, remedy: &str) -> Option<Verdict> {
        let (name, version) = (&self.name, &self.manifest.parent.kind.version);
        let Some(served) = served else {
            return Some(Verdict::waiting(
                "CrdMissing",
                format!("the CRD {name} is not served in version {version}. {remedy}"),
            ));
        };
        let lacking = schema::lacking(served, schema::served(self.wanted, version)?);
        let message = format!("the CRD {name} lacks {}. {remedy}", lacking.join(", "));
        (!lacking.is_empty()).then(|| Verdict::waiting("CrdOutdated", message))
    }

    fn unwritten(&self, error: ApiError, live: Option<&Value>) -> Verdict {
        let name = &self.name;
        if error.is_bad_body() {
            return Verdict::failed(
                "CrdRefused",
                format!("the server refuses the CRD {name}: {error}. Mend it in the plugin"),
            );
        }
        if error.is(409) {
            return Verdict::waiting("CrdChanged", format!("someone else is changing the CRD {name}"));
        }
        let served = live.and_then(|live| schema::served(live, &self.manifest.parent.kind.version));
        let remedy = match error {
            ApiError::NotLeader => "The leader will write it".to_owned(),
            _ if error.is(403) => format!(
                "The host may not write it: {error}. Permit that, or apply the output of `offshoot manifests crds`"
            ),
            _ => return Verdict::waiting("ApiError", format!("cannot write the CRD {name}: {error}")),
        };
        self.lack(served, &remedy)
            .unwrap_or_else(|| Verdict::waiting("CrdOutdated", format!("the CRD {name} is out of date. {remedy}")))
    }

    async fn write(&self, done: &str, version: &str, spec: &Value) -> Result<(), ApiError> {
        let (kind, name, wanted) = (crd_kind(), &self.name, &self.wanted["metadata"]);
        let part = |key: &str| wanted[key].as_object().cloned().unwrap_or_default();
        let mut annotations = part("annotations");
        annotations.insert(mark::HASH.into(), Digest::of_json(spec).to_string().into());
        let metadata = json!({"name": name.name, "resourceVersion": version, "labels": part("labels"), "annotations": annotations});
        let body = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec});
        self.writer.apply(&kind, name, &body).await?;
        tracing::info!("{done} the CRD {name}");
        self.until_served(schema::served(&body, &self.manifest.parent.kind.version).filter(|_| version != CREATE_ONLY))
            .await;
        Ok(())
    }

    /// Waits a while for the kind to be served, and with these fields if there are any.
    async fn until_served(&self, fields: Option<&Value>) {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(10));
        while started.elapsed() < SERVING_DELAY {
            let served = match fields {
                None => self.cluster.discover(&self.manifest.parent.kind).await.map(|served| served.is_some()),
                Some(fields) => self
                    .published()
                    .await
                    .map(|served| served.is_some_and(|served| schema::lacking(&served, fields).is_empty())),
            };
            if served != Ok(false) {
                return;
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5);
        }
    }
}

/// The spec that the host would leave the CRD with. None if someone else has installed it.
pub fn final_crd_spec(live: &Value, wanted: &Value, plugin: &str) -> Option<Value> {
    is_ours(live, plugin).then(|| {
        let replaced = json!({"spec": leaving::replaced(live, wanted), "status": live["status"]});
        leaving::ended(&replaced, &leaving::leaving(&replaced, wanted))
    })
}

fn is_ours(live: &Value, plugin: &str) -> bool {
    let ours = mark::field_manager(plugin);
    // `kubectl apply` of an equal spec takes no field, and leaves only this trace.
    let applied = live["metadata"]["annotations"].get("kubectl.kubernetes.io/last-applied-configuration").is_some();
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut managers = entries.filter(|entry| entry["fieldsV1"].get("f:spec").is_some()).peekable();
    !applied && managers.peek().is_some() && managers.all(|entry| entry["manager"] == ours)
}

fn version(live: &Value) -> &str {
    live["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}
