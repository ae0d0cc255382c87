//! Ceasing to set `spec.replicas` keeps the running count.
//!
//! The server resets a field that its only owner stops applying, but leaves alone one that nobody
//! owns. So we first take the field out of our set.

use serde_json::Value;

use super::set::{is_apply_of, take};
use crate::object::Object;

pub(super) const REPLICAS: [&str; 2] = ["f:spec", "f:replicas"];

/// Whether the count is among the fields that `manager` applied.
pub fn sets_replicas(live: &Object, manager: &str) -> bool {
    let [spec, replicas] = REPLICAS;
    live.applied_by(manager).is_some_and(|entry| entry.fields()[spec].get(replicas).is_some())
}

/// The server's whole `managedFields` without our claim to the count; none if we have no such claim.
pub fn release_replicas(managed_fields: &Value, manager: &str) -> Option<Value> {
    let mut entries = managed_fields.as_array()?.clone();
    let ours = entries.iter_mut().find(|entry| is_apply_of(entry, manager))?;
    take(ours.get_mut("fieldsV1")?, &REPLICAS)?;
    Some(entries.into())
}
