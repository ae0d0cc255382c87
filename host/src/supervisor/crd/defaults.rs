//! Brings a CRD's new defaults into the cached parents. A server may publish a schema before it reads
//! objects by it, so only the parents themselves tell whether a list was late enough.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Definition, Live, SERVING_DELAY, schema};
use crate::cluster::{Cluster, Writer};
use crate::controller::Views;
use crate::object::Manifest;

pub async fn fetch_defaults(cluster: &Cluster, writer: &Writer, manifest: &Manifest, views: &Views) {
    let Some(definition) = Definition::of(cluster, writer, manifest) else { return views.relist_parents().await };
    let schema = match definition.read().await {
        Ok(Live::Ours(live)) => schema::served(&live, &manifest.parent.kind.version).cloned(),
        Ok(Live::Foreign(served)) => served,
        Ok(Live::Absent) | Err(_) => None,
    };
    let (schema, started, mut pause) = (schema.unwrap_or_default(), Instant::now(), Duration::from_millis(50));
    loop {
        views.relist_parents().await;
        let is_complete = !views.parents().iter().any(|parent| lacks_default(&schema, &parent.value()));
        if is_complete || started.elapsed() > SERVING_DELAY {
            return;
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
    }
}

fn lacks_default(schema: &Value, value: &Value) -> bool {
    match value {
        _ if !schema.is_object() => false,
        Value::Array(items) => items.iter().any(|item| lacks_default(&schema["items"], item)),
        Value::Object(fields) => {
            let mut properties = schema["properties"].as_object().into_iter().flatten();
            let of = |name: &str| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            properties.any(|(name, field)| !field["default"].is_null() && !fields.contains_key(name))
                || fields.iter().any(|(name, field)| lacks_default(of(name), field))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_due_only_inside_what_exists() {
        let inner = json!({"properties": {"a": {"default": 1}}});
        let schema = json!({"properties": {"list": {"items": inner}, "map": {"additionalProperties": inner}}});
        let lacks = |value| lacks_default(&schema, &value);
        assert!(!lacks(json!({})) && !lacks(json!({"list": [{"a": null}], "map": {"k": {"a": 2}}, "other": {}})));
        assert!(lacks(json!({"list": [{"a": 1}, {}]})) && lacks(json!({"map": {"k": {}}})));
    }
}
