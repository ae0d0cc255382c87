//! Asks the server what a child would be after the host's write. Every request here is a dry run.
//!
//! Before an apply, the host may edit who owns which field. A dry run cannot build on another, so
//! the effect of that edit is worked out here, and the server only fills in the defaults.

use std::sync::Arc;

use serde_json::{Value, json};

use super::diff::patch_between;
use super::merged;
use super::survey::with_managers;
use crate::cluster::{ApiError, Cluster, Mandate, Part, Writer};
use crate::object::{Kind, Name, Object};
use crate::plan::fields::{Absorb, absorb, removed_version, sets_replicas};
use crate::plan::{Marker, Wanted, guarded};

/// An object that changes this often during one look is reported as such.
const MOST_TRIES: usize = 5;

pub(super) struct DryRun<'a> {
    cluster: &'a Cluster,
    writer: Writer,
    manager: String,
}

impl<'a> DryRun<'a> {
    pub fn new(cluster: &'a Cluster, manager: String) -> Self {
        Self { writer: Writer::new(cluster, &Mandate::forever(), &manager).dry_run(), cluster, manager }
    }

    pub async fn create(&self, marker: &Marker, wanted: &Wanted) -> Result<Arc<Object>, ApiError> {
        let mut body = unowned(marker, wanted);
        body["metadata"]["resourceVersion"] = "1".into();
        Ok(owned(marker, wanted, self.writer.apply(&wanted.kind, &wanted.name, &body).await?))
    }

    pub async fn would_create(&self, marker: &Marker, wanted: &Wanted) -> Result<(), ApiError> {
        self.writer.would_create(&wanted.kind, &wanted.name, &unowned(marker, wanted)).await
    }

    pub async fn apply(&self, kind: &Kind, name: &Name, body: &Value) -> Result<Object, ApiError> {
        self.writer.apply(kind, name, body).await
    }

    /// Brings `live` up to date, so that no change by others passes for ours.
    pub async fn update(
        &self,
        marker: &Marker,
        wanted: &Wanted,
        live: &mut Arc<Object>,
    ) -> Result<Arc<Object>, ApiError> {
        let mut tries = 1..MOST_TRIES;
        loop {
            match self.update_once(marker, wanted, live).await {
                Err(error) if error.is_stale() && tries.next().is_some() => {
                    *live = Arc::new(self.cluster.get(&wanted.kind, &wanted.name).await?.ok_or(error)?);
                }
                reply => return Ok(owned(marker, wanted, reply?)),
            }
        }
    }

    async fn update_once(&self, marker: &Marker, wanted: &Wanted, live: &Object) -> Result<Object, ApiError> {
        let (Wanted { kind, name, .. }, before) = (wanted, live.value());
        let mut body = unowned(marker, wanted);
        if body["spec"]["replicas"].is_null() && sets_replicas(live, &self.manager) {
            body = merged(body, &json!({"spec": {"replicas": before["spec"]["replicas"]}}));
        }
        let is_first = live.applied_by(&self.manager).is_none();
        let after = match self.writer.apply(kind, name, &guarded(body.clone(), live)).await {
            Ok(applied) if is_first => match self.absorbed(wanted, Absorb::Adopted).await? {
                Some(entries) => self.without_leftovers(&applied, &entries),
                None => return Ok(applied),
            },
            // The fields that clash with ours would be taken from their manager, and so replaced.
            Err(refusal) if refusal.is(422) && !refusal.is_stale() => {
                if self.absorbed(wanted, Absorb::Adopted).await?.is_none() {
                    self.absorbed(wanted, Absorb::Refused).await?.ok_or(refusal)?;
                }
                merged(before.clone(), &body)
            }
            // Entries of a version that is no longer served would be moved to ours.
            Err(refusal) if removed_version(&refusal.to_string()).is_some() => merged(before.clone(), &body),
            reply => return reply,
        };
        self.writer.patch(kind, name, Part::Main, &guarded(patch_between(&before, &after), live)).await
    }

    async fn absorbed(&self, wanted: &Wanted, why: Absorb) -> Result<Option<Value>, ApiError> {
        let whole = self.cluster.get_whole(&wanted.kind, &wanted.name).await?.unwrap_or_default();
        Ok(absorb(&whole["metadata"]["managedFields"], &self.manager, &wanted.kind.api_version(), &wanted.body, why))
    }

    /// An apply removes what its manager had and no longer sets, unless someone else has it too.
    fn without_leftovers(&self, applied: &Object, entries: &Value) -> Value {
        let is_ours = |entry: &&Value| entry["manager"] == self.manager && entry["operation"] == "Apply";
        let (had, others): (Vec<_>, Vec<_>) = entries.as_array().into_iter().flatten().partition(is_ours);
        let ours = applied.applied_by(&self.manager);
        let sets = ours.map(|entry| entry.fields()).unwrap_or_default();
        let staying: Vec<_> = others.iter().map(|entry| &entry["fieldsV1"]).chain([&*sets]).collect();
        let mut object = applied.value();
        let mut metadata = object["metadata"].clone();
        had.iter().for_each(|entry| remove(&mut object, &entry["fieldsV1"], &staying));
        for field in ["labels", "annotations"] {
            metadata[field] = object["metadata"][field].clone();
        }
        object["metadata"] = merged(Value::Null, &metadata);
        object
    }
}

/// Removes from a value the fields in the set `had` that none of the sets `staying` has.
fn remove(value: &mut Value, had: &Value, staying: &[&Value]) {
    for (step, inner) in had.as_object().into_iter().flatten() {
        let staying: Vec<_> = staying.iter().filter_map(|set| set.get(step)).collect();
        match (&mut *value, step.split_once(':')) {
            (Value::Object(fields), Some(("f", key))) if staying.is_empty() => _ = fields.remove(key),
            (Value::Object(fields), Some(("f", key))) => {
                fields.get_mut(key).into_iter().for_each(|it| remove(it, inner, &staying))
            }
            (Value::Array(items), Some(("k" | "v", identity))) => {
                let identity: Value = identity.parse().unwrap_or_default();
                let is_it = |item: &Value| match identity.as_object() {
                    Some(keys) => keys.iter().all(|(key, value)| item[key] == *value),
                    None => *item == identity,
                };
                if staying.is_empty() {
                    items.retain(|item| !is_it(item));
                }
                items.iter_mut().filter(|item| is_it(item)).for_each(|item| remove(item, inner, &staying));
            }
            _ => {}
        }
    }
}

/// The parent may exist only in a file, and the object may still name an earlier parent.
fn unowned(marker: &Marker, wanted: &Wanted) -> Value {
    let mut body = marker.marked(wanted);
    body["metadata"].as_object_mut().map(|metadata| metadata.remove("ownerReferences"));
    body
}

fn owned(marker: &Marker, wanted: &Wanted, reply: Object) -> Arc<Object> {
    let claimed = merged(reply.value(), &marker.claim(wanted, &reply));
    Arc::new(with_managers(&wanted.kind, claimed, &reply).unwrap_or(reply))
}
