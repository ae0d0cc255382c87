//! Finds what an apply of the last applied body would put back, without asking the server.
//!
//! Whoever changes or removes a field takes it out of our field set. The set says nothing about the
//! order of list items, nor about empty lists and emptied maps, so those are read from the live body.

use std::collections::HashMap;
use std::fmt::Write as _;

use serde_json::{Map, Value};

use super::outline::outline;
use super::set::{FIELD, ItemSteps, is_childless, is_member};
use crate::object::{Object, Text};

/// One part of a body that is no longer as it was applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Drift {
    /// Such as `spec.ports[0].name`. Indexes count in the desired body, so a path holds no value.
    pub path: String,
    /// The manager who has that field now.
    pub rival: Option<Text>,
}

/// The groups whose objects pass through Go structs, which omit empty values. Taking a kind for a
/// custom one errs on the side of drift.
const BUILT_IN_GROUPS: [&str; 18] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// Empty if applying `body` again would change nothing. `body` is normalised, and is what `manager`
/// last applied, less the host's marks.
pub fn drift(body: &Value, live: &Object, manager: &str) -> Vec<Drift> {
    let ours = live.applied_by(manager).map(|entry| entry.fields());
    let others = live.managed().iter().filter(|entry| &*entry.manager != manager);
    let others: Vec<_> = others.map(|entry| (&entry.manager, entry.fields())).collect();
    let group = body["apiVersion"].as_str().and_then(|text| text.rsplit_once('/')).map_or("", |(group, _)| group);
    let omits_empty = BUILT_IN_GROUPS.contains(&group);
    let mut walk = Walk { omits_empty, path: Vec::new(), step: String::new(), found: Vec::new() };
    let root = Place {
        live: &outline(body, live, omits_empty),
        ours: ours.as_deref(),
        others: others.iter().map(|(manager, fields)| (*manager, &**fields)).collect(),
    };
    if let Some(fields) = body.as_object() {
        walk.map(fields, &root);
    }
    walk.found
}

/// One position in the live body and in each field set.
struct Place<'a> {
    live: &'a Value,
    ours: Option<&'a Value>,
    others: Vec<(&'a Text, &'a Value)>,
}

impl<'a> Place<'a> {
    fn descend(&self, step: &str, live: &'a Value) -> Self {
        let others = self.others.iter().filter_map(|(manager, node)| Some((*manager, node.get(step)?)));
        Self { live, ours: self.ours.and_then(|node| node.get(step)), others: others.collect() }
    }

    fn owner_of_whole(&self) -> Option<&'a Text> {
        self.others.iter().find(|(_, node)| is_childless(node)).map(|(manager, _)| *manager)
    }

    fn owner_of_parts(&self) -> Option<&'a Text> {
        self.others.iter().find(|(_, node)| !is_childless(node)).map(|(manager, _)| *manager)
    }

    fn any_owner(&self) -> Option<&'a Text> {
        self.others.first().map(|(manager, _)| *manager)
    }
}

enum Segment<'a> {
    Field(&'a str),
    Index(usize),
}

struct Walk<'a> {
    omits_empty: bool,
    path: Vec<Segment<'a>>,
    /// Spares an allocation for each field.
    step: String,
    found: Vec<Drift>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, desired: &'a Value, place: &Place<'_>) {
        let owned_in_parts = place.ours.is_some_and(|node| !is_childless(node));
        match desired {
            Value::Array(items) if items.is_empty() => self.empty_list(place),
            Value::Array(items) if owned_in_parts => self.list(items, place),
            Value::Object(fields) if fields.is_empty() => {
                // The first to put a key into an empty map takes the map from us.
                if place.ours.is_none() && place.owner_of_parts().is_none() {
                    self.report(place.any_owner());
                }
            }
            Value::Object(fields) if owned_in_parts || place.owner_of_parts().is_some() => self.map(fields, place),
            Value::Object(fields) if place.ours.is_none() => match place.owner_of_whole() {
                Some(rival) if !self.is_hollow(desired, place.live) => self.report(Some(rival)),
                _ => self.map(fields, place),
            },
            _ if place.ours.is_none() => self.report(place.any_owner()),
            Value::Array(_) if place.owner_of_parts().is_some() => self.report(place.owner_of_parts()),
            // Either atomic and intact, or a container of ours that someone has emptied.
            _ if !self.has_members(desired, place.live) => self.report(None),
            _ => {}
        }
    }

    fn map(&mut self, fields: &'a Map<String, Value>, place: &Place<'_>) {
        for (name, desired) in fields {
            let in_metadata = matches!(self.path[..], [Segment::Field("metadata")]);
            let names_the_object = match name.as_str() {
                "apiVersion" | "kind" => self.path.is_empty(),
                "name" | "namespace" => in_metadata,
                _ => false,
            };
            if names_the_object {
                continue;
            }
            self.step.clear();
            self.step.extend([FIELD, name]);
            let place = place.descend(&self.step, &place.live[name]);
            self.path.push(Segment::Field(name));
            self.value(desired, &place);
            self.path.pop();
        }
    }

    fn list(&mut self, items: &'a [Value], place: &Place<'_>) {
        let Some(steps) = place.ours.map(ItemSteps::of) else { return };
        let live_items = place.live.as_array().map_or(&[][..], Vec::as_slice);
        let positions = steps.assign(live_items).into_iter().enumerate();
        let positions: HashMap<&str, usize> = positions.filter_map(|(index, step)| Some((step?, index))).collect();
        let assigned = steps.assign(items);
        let rivals = if assigned.contains(&None) { owners_of_items(items, place) } else { Vec::new() };
        for (index, (desired, step)) in items.iter().zip(&assigned).enumerate() {
            self.path.push(Segment::Index(index));
            match step.map(|step| (step, positions.get(step))) {
                None => self.report(rivals[index]),
                Some((step, Some(position))) => self.value(desired, &place.descend(step, &live_items[*position])),
                // Ours, yet absent: admission removed it, and would do so again.
                Some((step, None)) if place.ours.is_some_and(|node| is_member(&node[step])) => {}
                // Zero values are not stored, so they stay in our set when their item is removed.
                Some((_, None)) => self.report(None),
            }
            self.path.pop();
        }
        if !assigned.iter().flatten().filter_map(|step| positions.get(step)).is_sorted() {
            self.report(None);
        }
    }

    /// An empty list is in our set only if it is atomic.
    fn empty_list(&mut self, place: &Place<'_>) {
        let intact = match place.live {
            _ if place.ours.is_some() => true,
            Value::Array(items) => {
                items.is_empty() || place.owner_of_parts().is_some() || place.owner_of_whole().is_none()
            }
            Value::Null => self.omits_empty,
            _ => false,
        };
        if !intact {
            self.report(place.any_owner());
        }
    }

    /// Whether both are the same skeleton of empty lists, of which an apply would record nothing.
    fn is_hollow(&self, desired: &Value, live: &Value) -> bool {
        match (desired, live) {
            (Value::Array(items), Value::Null) => items.is_empty() && self.omits_empty,
            (Value::Array(items), Value::Array(live)) => items.is_empty() && live.is_empty(),
            (Value::Object(fields), _) => {
                !fields.is_empty()
                    && live.as_object().is_none_or(|live| live.keys().all(|name| fields.contains_key(name)))
                    && fields.iter().all(|(name, field)| self.is_hollow(field, &live[name]))
            }
            _ => false,
        }
    }

    fn has_members(&self, desired: &Value, live: &Value) -> bool {
        match desired {
            // Built-in containers are never ours apart from their members, so these are atomic.
            _ if self.omits_empty => true,
            Value::Object(fields) => fields.iter().all(|(name, field)| {
                // Anything but an empty list would be in our set, were the map not atomic.
                live.get(name).is_some_and(|live| self.has_members(field, live))
            }),
            Value::Array(items) => live.as_array().is_some_and(|live| live.len() >= items.len()),
            _ => true,
        }
    }

    fn report(&mut self, rival: Option<&Text>) {
        let mut path = String::new();
        for segment in &self.path {
            let _ = match segment {
                Segment::Field(name) if path.is_empty() => write!(path, "{name}"),
                Segment::Field(name) => write!(path, ".{name}"),
                Segment::Index(index) => write!(path, "[{index}]"),
            };
        }
        self.found.push(Drift { path, rival: rival.cloned() });
    }
}

fn owners_of_items<'a>(items: &[Value], place: &Place<'a>) -> Vec<Option<&'a Text>> {
    let mut owners = vec![None; items.len()];
    for (manager, node) in &place.others {
        for (owner, step) in owners.iter_mut().zip(ItemSteps::of(node).assign(items)) {
            *owner = owner.or(step.map(|_| *manager));
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    fn found(spec: Value, live: Value, ours: Value, theirs: Value) -> Vec<(String, Option<Text>)> {
        let entry = |manager, operation, spec| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}});
        let managed = [entry("us", "Apply", ours), entry("them", "Update", theirs)];
        let live = json!({"metadata": {"name": "a", "managedFields": managed}, "spec": live});
        let live = Object::from_value(&Kind::namespaced("x.io/v1", "Thing", "things"), &live).unwrap();
        let body = json!({"apiVersion": "x.io/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec});
        drift(&body, &live, "us").into_iter().map(|drift| (drift.path, drift.rival)).collect()
    }

    #[test]
    fn a_field_that_changed_hands_names_its_rival_and_values_are_not_compared() {
        let (spec, live) = (json!({"cpu": "1000m", "image": "a"}), json!({"cpu": "1", "image": "b"}));
        let found = found(spec, live, json!({"f:cpu": {}}), json!({"f:image": {}}));
        assert_eq!(found, [("spec.image".into(), Some("them".into()))]);
    }

    #[test]
    fn order_matters_only_among_our_items() {
        let ours = json!({"f:set": {"v:1": {}, "v:2": {}}});
        let theirs = json!({"f:set": {"v:3": {}}});
        let found = |live| found(json!({"set": [1, 2]}), json!({"set": live}), ours.clone(), theirs.clone());
        assert_eq!(found([1, 3, 2]), []);
        assert_eq!(found([2, 3, 1]), [("spec.set".into(), None)]);
    }

    #[test]
    fn an_emptied_map_and_a_removed_empty_list_are_drift() {
        let spec = json!({"list": [], "map": {"a": 0}});
        let found = found(spec, json!({"map": {}}), json!({"f:map": {}}), json!({"f:other": {}}));
        assert_eq!(found, [("spec.list".into(), None), ("spec.map".into(), None)]);
    }
}
