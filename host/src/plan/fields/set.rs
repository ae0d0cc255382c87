//! Field sets in the server's `fieldsV1` notation.
//!
//! A node maps `f:<field>`, `k:<key fields of a list item>` or `v:<value of a set item>` to a
//! node. A node is itself a member of the set if it is empty or has the key `.`.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

pub(super) const FIELD: &str = "f:";
const ITSELF: &str = ".";

/// A childless node stands for a scalar, or for a map or list that is owned as a whole.
pub(super) fn is_childless(node: &Value) -> bool {
    children(node).next().is_none()
}

pub(super) fn is_member(node: &Value) -> bool {
    is_childless(node) || node.get(ITSELF).is_some()
}

pub(super) fn children(node: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = node.as_object().into_iter().flatten();
    members.map(|(step, child)| (step.as_str(), child)).filter(|(step, _)| *step != ITSELF)
}

pub(super) fn field_step(name: &str) -> String {
    [FIELD, name].concat()
}

/// Removes the subtree at a path, and the ancestors that only led to it.
pub(super) fn take(node: &mut Value, path: &[impl AsRef<str>]) -> Option<Value> {
    let (step, rest) = path.split_first()?;
    let members = node.as_object_mut()?;
    if rest.is_empty() {
        return members.remove(step.as_ref());
    }
    let child = members.get_mut(step.as_ref())?;
    let taken = take(child, rest)?;
    // Left in place, an emptied node would turn into a member.
    if child.as_object().is_some_and(Map::is_empty) {
        members.remove(step.as_ref());
    }
    Some(taken)
}

/// The set that has only this subtree at this path.
pub(super) fn nest(path: &[impl AsRef<str>], subtree: Value) -> Value {
    path.iter().rev().fold(subtree, |node, step| Value::Object(Map::from_iter([(step.as_ref().to_owned(), node)])))
}

pub(super) fn unite(set: &mut Value, other: Value) {
    let (Some(members), Value::Object(others)) = (set.as_object_mut(), other) else { return };
    for (step, other) in others {
        let Some(node) = members.get_mut(&step) else {
            members.insert(step, other);
            continue;
        };
        let is_bare = |node: &Value| node.as_object().is_some_and(Map::is_empty);
        if is_bare(node) != is_bare(&other) {
            unite(node, json!({ITSELF: {}}));
        }
        unite(node, other);
    }
}

/// Whether an entry of the server's `managedFields` is this manager's apply to the main resource.
pub(super) fn is_apply_of(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && is_main_resource(entry)
}

pub(super) fn is_main_resource(entry: &Value) -> bool {
    entry["subresource"].as_str().is_none_or(str::is_empty)
}

/// The values of an item's key fields, or the item itself in a set.
type Identity = Vec<Option<String>>;

/// The items of one list that a node names.
pub(super) struct ItemSteps<'a> {
    /// Empty for a set of values.
    key_fields: BTreeSet<String>,
    steps: Vec<(&'a str, Identity)>,
}

impl<'a> ItemSteps<'a> {
    pub(super) fn of(node: &'a Value) -> Self {
        let parsed: Vec<(&str, Value)> = children(node)
            .filter_map(|(step, _)| Some((step, step.strip_prefix("k:").or(step.strip_prefix("v:"))?.parse().ok()?)))
            .collect();
        let keys = parsed.iter().filter(|(step, _)| step.starts_with("k:")).filter_map(|(_, key)| key.as_object());
        let mut this = Self { key_fields: keys.flat_map(Map::keys).cloned().collect(), steps: Vec::new() };
        this.steps = parsed.iter().map(|(step, key)| (*step, this.identity(key))).collect();
        this
    }

    pub(super) fn is_key_field(&self, name: &str) -> bool {
        self.key_fields.contains(name)
    }

    /// The step of each item. The server completes keys with defaults (`protocol: TCP`), so an item
    /// without an exact match takes an unused step that agrees on the key fields that it has.
    pub(super) fn assign(&self, items: &[Value]) -> Vec<Option<&'a str>> {
        let mut unused: HashMap<&Identity, &str> = self.steps.iter().map(|(step, key)| (key, *step)).collect();
        let identities: Vec<Identity> = items.iter().map(|item| self.identity(item)).collect();
        let mut assigned: Vec<Option<&str>> = identities.iter().map(|identity| unused.remove(identity)).collect();

        let present = |identity: &Identity| identity.iter().map(Option::is_some).collect::<Vec<_>>();
        let unassigned = identities.iter().zip(&assigned).filter(|(_, step)| step.is_none());
        let mut shapes: Vec<_> = BTreeSet::from_iter(unassigned.map(|(key, _)| present(key))).into_iter().collect();
        shapes.sort_by_key(|shape| shape.iter().filter(|present| !**present).count());
        for shape in shapes.iter().filter(|shape| shape.contains(&false)) {
            let mut candidates: HashMap<Identity, Vec<&Identity>> = HashMap::new();
            for (_, key) in self.steps.iter().rev().filter(|(_, key)| unused.contains_key(key)) {
                let partial = key.iter().zip(shape).map(|(part, present)| part.clone().filter(|_| *present));
                candidates.entry(partial.collect()).or_default().push(key);
            }
            for (identity, step) in identities.iter().zip(&mut assigned) {
                if step.is_none() && present(identity) == *shape {
                    *step = candidates.get_mut(identity).and_then(Vec::pop).and_then(|key| unused.remove(key));
                }
            }
        }
        assigned
    }

    fn identity(&self, item: &Value) -> Identity {
        // The server writes 1.0 as 1.
        let spell = |value: &Value| match value.as_f64() {
            Some(number) if value.is_f64() => number.to_string(),
            _ => value.to_string(),
        };
        if self.key_fields.is_empty() {
            return vec![Some(spell(item))];
        }
        self.key_fields.iter().map(|field| item.get(field).map(spell)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_keys_are_assigned_before_defaulted_ones() {
        let (tcp, udp) = (r#"k:{"port":53,"protocol":"TCP"}"#, r#"k:{"port":53,"protocol":"UDP"}"#);
        let node = json!({".": {}, tcp: {}, udp: {}});
        let items = [json!({"port": 53}), json!({"port": 53, "protocol": "TCP"}), json!({"port": 54})];
        assert_eq!(ItemSteps::of(&node).assign(&items), [Some(udp), Some(tcp), None]);
    }

    #[test]
    fn taking_and_uniting_keep_membership() {
        let mut set = json!({"f:a": {"f:b": {"f:c": {}}}, "f:d": {}});
        assert_eq!(take(&mut set, &["f:a", "f:b", "f:c"]), Some(json!({})));
        assert_eq!(set, json!({"f:d": {}}));
        unite(&mut set, nest(&["f:d", "f:e"], json!({})));
        assert_eq!(set, json!({"f:d": {".": {}, "f:e": {}}}));
    }
}
