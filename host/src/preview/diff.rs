//! The fields in which two versions of an object differ, in time linear in their size.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write as _;

use serde_json::{Map, Value};

use crate::object::{Kind, mark};

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(super) const MASK: &str = "***";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    Field(String),
    /// The item of a list that has this `name`.
    Named(String),
    Index(usize),
    /// The order of a list's named items.
    Order,
}

/// Null stands for a field that is absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: Vec<Step>,
    pub before: Value,
    pub after: Value,
}

impl Difference {
    /// Such as `spec.containers[app].image`; empty for the whole object.
    pub fn path(&self) -> String {
        let mut text = String::new();
        for step in &self.path {
            let _ = match step {
                Step::Field(key) if key.contains(['.', '[', ' ']) || key.is_empty() => write!(text, "[{key:?}]"),
                Step::Field(key) if text.is_empty() => write!(text, "{key}"),
                Step::Field(key) => write!(text, ".{key}"),
                Step::Named(name) => write!(text, "[{name}]"),
                Step::Index(index) => write!(text, "[{index}]"),
                Step::Order => write!(text, " (order)"),
            };
        }
        text
    }

    pub(super) fn is_under(&self, fields: &[&str]) -> bool {
        let is_field = |(step, field): (&Step, &&str)| matches!(step, Step::Field(key) if key == field);
        self.path.len() >= fields.len() && self.path.iter().zip(fields).all(is_field)
    }

    /// Comes after the comparison, so that a changed value still shows as a change.
    pub(super) fn mask(&mut self, kind: &Kind, mask: &dyn Fn(&str) -> String) {
        let (is_value, is_whole) = (self.is_under(&["data"]) || self.is_under(&["stringData"]), self.path.is_empty());
        for side in [&mut self.before, &mut self.after] {
            let values = if is_whole { side.get_mut("data") } else { is_value.then_some(&mut *side) };
            values.filter(|_| kind.is_secret()).into_iter().for_each(|values| mask_strings(values, &|_| MASK.into()));
            mask_strings(side, mask);
        }
    }
}

pub(super) fn mask_strings(value: &mut Value, mask: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(item, mask)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_strings(field, mask)),
        _ => {}
    }
}

/// Leaves out the status, what the server keeps for itself, and the host's marks.
pub(super) fn differences(before: Value, after: Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(&content(before), &content(after), &mut Vec::new(), &mut found);
    found
}

fn content(mut object: Value) -> Value {
    let Some(fields) = object.as_object_mut() else { return object };
    fields.remove("status");
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|field, value| {
            if let Value::Object(keys) = value {
                keys.retain(|key, _| !key.starts_with(mark::PREFIX) && key != LAST_APPLIED);
                return !keys.is_empty();
            }
            matches!(field.as_str(), "name" | "namespace" | "finalizers")
        });
    }
    object
}

fn compare(before: &Value, after: &Value, path: &mut Vec<Step>, found: &mut Vec<Difference>) {
    let mut inner = |step, before: &Value, after: &Value| {
        path.push(step);
        compare(before, after, path, found);
        path.pop();
    };
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                inner(Step::Field(key.clone()), &before[key], &after[key]);
            }
        }
        (Value::Array(old), Value::Array(new)) => match by_name(old).zip(by_name(new)) {
            Some((old_items, new_items)) => {
                for name in names(old).chain(names(new).filter(|name| !old_items.contains_key(name))) {
                    let [old, new] =
                        [&old_items, &new_items].map(|items| items.get(name).copied().unwrap_or(&Value::Null));
                    inner(Step::Named(name.into()), old, new);
                }
                let order = |items, other: &HashMap<_, _>| {
                    names(items).filter(|it| other.contains_key(it)).collect::<Vec<_>>().join(", ")
                };
                inner(Step::Order, &order(old, &new_items).into(), &order(new, &old_items).into());
            }
            None if old.len() == new.len() => {
                old.iter().zip(new).enumerate().for_each(|(index, (old, new))| inner(Step::Index(index), old, new));
            }
            None => found.push(Difference { path: path.clone(), before: before.clone(), after: after.clone() }),
        },
        _ if before == after => {}
        _ => found.push(Difference { path: path.clone(), before: before.clone(), after: after.clone() }),
    }
}

fn names(items: &[Value]) -> impl Iterator<Item = &str> {
    items.iter().filter_map(|item| item["name"].as_str())
}

/// None unless every item has a name of its own.
fn by_name(items: &[Value]) -> Option<HashMap<&str, &Value>> {
    let named = items.iter().map(|item| Some((item["name"].as_str()?, item))).collect::<Option<HashMap<_, _>>>()?;
    (named.len() == items.len()).then_some(named)
}

/// `object` after a JSON merge patch.
pub fn merged(mut object: Value, patch: &Value) -> Value {
    let Value::Object(patch) = patch else { return patch.clone() };
    let mut fields = object.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, value) in patch {
        let before = fields.remove(key).unwrap_or_default();
        fields.extend((!value.is_null()).then(|| (key.clone(), merged(before, value))));
    }
    fields.into()
}

/// The JSON merge patch that makes `after` of `before`.
pub(super) fn patch_between(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| before[key] != after[key]);
    changed.map(|key| (key.clone(), patch_between(&before[key], &after[key]))).collect::<Map<_, _>>().into()
}

/// What `live` has of the fields in `shape`, for a comparison in which no server fills in defaults.
pub(super) fn projected(live: &Value, shape: &Value) -> Value {
    match (live, shape) {
        (Value::Object(fields), Value::Object(shape)) => {
            let shared =
                shape.iter().filter_map(|(key, inner)| Some((key.clone(), projected(fields.get(key)?, inner))));
            shared.collect::<Map<_, _>>().into()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(at, item)| projected(item, &shape[at])).collect()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn named_items_are_matched_by_name_and_their_order_is_a_change() {
        let env = |names: &[&str]| json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
        let paths =
            |before, after| differences(env(before), env(after)).iter().map(Difference::path).collect::<Vec<_>>();
        assert_eq!(paths(&["a", "b"], &["new", "a", "b"]), ["env[new]"]);
        assert_eq!(paths(&["a", "b"], &["b", "a"]), ["env (order)"]);
    }

    #[test]
    fn a_patch_between_two_values_leads_from_one_to_the_other() {
        let (before, after) = (json!({"a": {"b": 1, "c": [1]}, "d": 1}), json!({"a": {"c": [2], "e": {"f": 1}}}));
        assert_eq!(merged(before.clone(), &patch_between(&before, &after)), after);
    }
}
