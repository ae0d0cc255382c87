//! Compares CRDs by what they can store. Validation rules, defaults and descriptions store nothing.

use serde_json::Value;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// Marks a version whose end is approved, for its clients and for whichever host leads next.
pub const LEAVING: &str = "this version is about to be dropped: offshoot serves it until no child refers to it";

pub fn is_leaving(version: &Value) -> bool {
    version["deprecationWarning"] == LEAVING
}

pub fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// The schema of a version, if that version is served.
pub fn served<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    versions(crd).find(|version| version["name"] == name && version["served"] == true).map(schema)
}

/// The paths of the fields that the schema `want` can store and `have` cannot.
pub fn lacking(have: &Value, want: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(have, want, "", &mut found);
    found
}

fn compare(have: &Value, want: &Value, path: &str, found: &mut Vec<String>) {
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let wanted_type = want["type"].as_str().unwrap_or("any type");
    if let Some(had) = have["type"].as_str()
        && had != wanted_type
        && (had, wanted_type) != ("number", "integer")
    {
        return found.push(format!("{path} (as {wanted_type})"));
    }
    let keeps_unknown = have[KEEPS_UNKNOWN] == true || have["additionalProperties"] == true;
    let map_values = Some(&have["additionalProperties"]).filter(|values| values.is_object());
    for (name, field) in want["properties"].as_object().into_iter().flatten() {
        let built_in = path.is_empty() && matches!(name.as_str(), "apiVersion" | "kind" | "metadata");
        match have["properties"].get(name).or(map_values) {
            _ if built_in => {}
            Some(had) => compare(had, field, &below(name), found),
            None if keeps_unknown => {}
            None => found.push(below(name)),
        }
    }
    let wanted_values = &want["additionalProperties"];
    match map_values {
        Some(had) if wanted_values.is_object() => compare(had, wanted_values, &below("*"), found),
        _ if keeps_unknown => {}
        _ if wanted_values.is_object() || wanted_values == true || want[KEEPS_UNKNOWN] == true => {
            found.push(below("*"))
        }
        _ => {}
    }
    if have["items"].is_object() && want["items"].is_object() {
        compare(&have["items"], &want["items"], &format!("{path}[]"), found);
    }
}

/// The versions and fields that `live` serves and `wanted` would lose.
pub fn dropped(live: &Value, wanted: &Value) -> Vec<String> {
    let stores = versions(wanted).find(|version| version["storage"] == true).map(schema);
    let mut found = Vec::new();
    for version in versions(live).filter(|version| version["served"] == true && !is_leaving(version)) {
        let name = version["name"].as_str().unwrap_or_default();
        let kept = served(wanted, name);
        found.extend(kept.is_none().then(|| format!("version {name}")));
        // Each write prunes an object by the schema of the version in which it is stored.
        for successor in kept.into_iter().chain(stores.filter(|_| version["storage"] == true)) {
            found.extend(lacking(successor, schema(version)).into_iter().map(|path| format!("field {path}")));
        }
    }
    found.sort();
    found.dedup();
    found
}

/// The spec of `live` with the versions and fields that only `wanted` has, and no other change.
pub fn widened(live: &Value, wanted: &Value) -> Value {
    let mut spec = live["spec"].clone();
    let Some(present) = spec["versions"].as_array_mut() else { return spec };
    for version in versions(wanted).filter(|version| version["served"] == true) {
        match present.iter_mut().find(|known| known["name"] == version["name"]) {
            Some(known) => {
                known["served"] = true.into();
                if let Some(known) = known.pointer_mut("/schema/openAPIV3Schema") {
                    graft(known, schema(version));
                }
            }
            None => {
                let mut added = version.clone();
                added["storage"] = false.into();
                present.push(added);
            }
        }
    }
    spec
}

fn graft(have: &mut Value, want: &Value) {
    if have["type"] != want["type"] {
        return;
    }
    for nested in ["items", "additionalProperties"] {
        if let Some(had) = have.get_mut(nested).filter(|had| had.is_object()) {
            graft(had, &want[nested]);
        }
    }
    // Where any field can be stored already, a schema for one is a restriction.
    let closed = have["type"] == "object" && have[KEEPS_UNKNOWN] != true && have["additionalProperties"].is_null();
    for (name, field) in want["properties"].as_object().into_iter().flatten() {
        match have.get_mut("properties").and_then(|properties| properties.get_mut(name)) {
            Some(had) => graft(had, field),
            None if closed => have["properties"][name] = field.clone(),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn crd(versions: &[(&str, Value)]) -> Value {
        let version = |(index, (name, spec)): (usize, &(&str, Value))| json!({"name": name, "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": object(json!({"spec": spec}))}});
        json!({"spec": {"versions": Vec::from_iter(versions.iter().enumerate().map(version))}})
    }

    #[test]
    fn a_field_is_dropped_if_its_stored_values_would_not_survive() {
        let (text, open) = (json!({"type": "string"}), json!({"type": "object", KEEPS_UNKNOWN: true}));
        let list = |item: Value| json!({"type": "array", "items": object(item)});
        let map = json!({"type": "object", "additionalProperties": text});
        let lost =
            |before: &Value, after: &Value| dropped(&crd(&[("v1", before.clone())]), &crd(&[("v1", after.clone())]));
        let fields = object(json!({"a": text}));
        assert_eq!(lost(&fields, &object(json!({"b": text}))), ["field spec.a"]);
        assert_eq!(lost(&fields, &object(json!({"a": {"type": "integer"}}))), ["field spec.a (as string)"]);
        assert_eq!(lost(&list(json!({"a": text})), &list(json!({}))), ["field spec[].a"]);
        assert_eq!(lost(&open, &fields), ["field spec.*"]);
        assert_eq!(lost(&map, &fields), ["field spec.*"]);
        for wider in [&open, &map, &object(json!({"a": {"type": "string", "maxLength": 9}, "b": text}))] {
            assert_eq!(lost(&fields, wider), [""; 0]);
        }
        assert_eq!(lost(&json!({"type": "integer"}), &json!({"type": "number"})), [""; 0]);
    }

    #[test]
    fn versions_and_what_the_storage_version_would_prune_are_dropped() {
        let (fields, none) = (object(json!({"a": {"type": "string"}})), object(json!({})));
        let live = crd(&[("v1", fields.clone())]);
        assert_eq!(dropped(&live, &crd(&[("v2", fields.clone())])), ["version v1"]);
        assert_eq!(dropped(&live, &crd(&[("v2", none), ("v1", fields)])), ["field spec.a"]);
    }

    #[test]
    fn widening_adds_and_never_restricts() {
        let text = json!({"type": "string"});
        let live = crd(&[("v1", object(json!({"old": text, "kept": text})))]);
        let mut strict = object(json!({"new": text, "kept": {"type": "string", "maxLength": 1}}));
        strict["required"] = json!(["new"]);
        let wanted = crd(&[("v2", strict.clone()), ("v1", strict.clone())]);
        let expected = crd(&[("v1", object(json!({"old": text, "kept": text, "new": text}))), ("v2", strict)]);
        assert_eq!(widened(&live, &wanted), expected["spec"]);
        assert_eq!(widened(&expected, &wanted), expected["spec"]);
    }
}
