//! Merge patches for the parent. Our entry in its `managedFields` tells which fields we set earlier,
//! so that one which the plugin now leaves out is removed, also after a restart.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::object::{Object, Operation, mark};

/// The fields that `manager` has set by patches to a subresource, or to the main one.
pub(super) fn patched_fields(object: &Object, manager: &str, subresource: &str) -> Arc<Value> {
    let ours = object.managed().iter().find(|entry| entry.is(manager, Operation::Update, subresource));
    ours.map(|entry| entry.fields()).unwrap_or_default()
}

/// The patch that sets `fields` on a parent, if one is needed. With the name of our `manager`, it
/// also removes what we set earlier and `fields` leaves out.
pub fn parent_patch(parent: &Object, fields: Option<&Value>, manager: Option<&str>) -> Option<Value> {
    let mut ours = manager.map(|manager| Value::clone(&patched_fields(parent, manager, ""))).unwrap_or_default();
    if let Some(top) = ours.as_object_mut() {
        // What the host itself patches in is not the plugin's to leave out.
        top.remove("f:status");
        if let Some(Value::Object(metadata)) = top.get_mut("f:metadata") {
            metadata.retain(|step, _| step == "f:labels" || step == "f:annotations");
            for keys in metadata.values_mut().filter_map(Value::as_object_mut) {
                keys.retain(|step, _| step.strip_prefix("f:").is_none_or(|key| !is_hosts(key)));
                keys.insert(".".into(), json!({}));
            }
        }
    }
    if fields.is_none() && ours.is_null() {
        return None;
    }
    let patch = difference(fields.unwrap_or(&Value::Null), &parent.value(), &ours);
    (!patch.is_empty()).then(|| patch.into())
}

fn is_hosts(key: &str) -> bool {
    key.starts_with(mark::PREFIX) || mark::ARGO_ANNOTATIONS.iter().any(|(name, _)| *name == key)
}

/// The merge patch from the map `live` to one that has `desired`, and nothing else of `ours`.
pub(super) fn difference(desired: &Value, live: &Value, ours: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    for (key, value) in desired.as_object().into_iter().flatten() {
        let current = &live[key];
        if value.is_object() {
            let inner = difference(value, current, &ours[format!("f:{key}")]);
            if !inner.is_empty() || !current.is_object() && !current.is_null() {
                patch.insert(key.clone(), inner.into());
            }
        } else if !same(value, current) {
            patch.insert(key.clone(), without_nulls(value));
        }
    }
    for (step, node) in ours.as_object().into_iter().flatten() {
        let Some(key) = step.strip_prefix("f:").filter(|key| desired.get(key).is_none()) else { continue };
        let removal = match &live[key] {
            Value::Null => None,
            Value::Object(members) if key == "metadata" || node.as_object().is_some_and(|node| !node.is_empty()) => {
                let inner = difference(&Value::Null, &live[key], node);
                let emptied = inner.len() == members.len() && inner.values().all(Value::is_null);
                if emptied { Some(Value::Null) } else { (!inner.is_empty()).then(|| inner.into()) }
            }
            _ => Some(Value::Null),
        };
        patch.extend(removal.map(|removal| (key.to_owned(), removal)));
    }
    patch
}

/// Equal once the server has stored both: it drops nulls, and writes 1.0 as 1.
pub(super) fn same(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => a.keys().chain(b.keys()).all(|key| same(&desired[key], &live[key])),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => desired == live,
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, field)| !field.is_null());
            Value::Object(set.map(|(key, field)| (key.clone(), without_nulls(field))).collect())
        }
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    #[test]
    fn only_what_the_plugin_set_earlier_is_removed() {
        let ours = json!({"f:metadata": {
            "f:finalizers": {".": {}, "v:\"offshoot.dev/p\"": {}},
            "f:labels": {".": {}, "f:old": {}, "f:offshoot.dev/plugin": {}},
        }});
        let parent = json!({"metadata": {
            "name": "a",
            "finalizers": ["offshoot.dev/p"],
            "labels": {"old": "1", "theirs": "1", "same": "1", "offshoot.dev/plugin": "p"},
            "managedFields": [{"manager": "us", "operation": "Update", "fieldsV1": ours}],
        }});
        let parent = Object::from_value(&Kind::namespace(), &parent).unwrap();
        let fields = json!({"metadata": {"labels": {"same": "1", "new": "1", "absent": null}}});
        let patch = |labels| Some(json!({"metadata": {"labels": labels}}));
        assert_eq!(parent_patch(&parent, Some(&fields), Some("us")), patch(json!({"new": "1", "old": null})));
        assert_eq!(parent_patch(&parent, Some(&fields), None), patch(json!({"new": "1"})));
        assert_eq!(parent_patch(&parent, None, Some("us")), patch(json!({"old": null})));
    }
}
