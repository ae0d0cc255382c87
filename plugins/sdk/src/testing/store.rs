//! The objects of a test cluster, and the reads that a plugin may make of them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{apply, select};
use crate::cluster::Source;
use crate::guest::host::{self, Reference};
use crate::manifest::Selectors;
use crate::{Manifest, Timestamp, kind, parse};

/// Its order is that of the host's lists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

pub(super) struct Stored {
    pub live: Value,
    pub applied: Value,
    pub retained: bool,
}

pub(super) struct Store {
    pub manifest: Manifest,
    pub parent: Value,
    pub objects: BTreeMap<Key, Value>,
    pub children: BTreeMap<Key, Stored>,
    /// What the plugin last set in the parent's status, and elsewhere on it.
    pub last_status: Value,
    pub last_fields: Value,
    pub delivery_errors: BTreeMap<[String; 2], Option<String>>,
    pub now: Timestamp,
}

impl Store {
    pub fn new(manifest: Manifest, parent: Value) -> Self {
        Self {
            manifest,
            parent,
            objects: BTreeMap::new(),
            children: BTreeMap::new(),
            last_status: Value::Null,
            last_fields: Value::Null,
            delivery_errors: BTreeMap::new(),
            now: Timestamp::constant(1_735_689_600, 0),
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.parent["metadata"]["namespace"].as_str()
    }

    pub fn key(&self, reference: &Reference) -> Key {
        let Reference { group, kind, namespace, name } = reference.clone();
        assert!(!kind.is_empty() && !name.is_empty(), "an object needs `kind` and `metadata.name`: {reference:?}");
        let mut declared = self.manifest.owns.iter().chain(self.manifest.reads.iter().map(|(kind, _)| kind));
        let namespace = match declared.find(|declared| is(declared, &group, &kind)) {
            Some(declared) if declared.namespaced => {
                let namespace = namespace.or(self.namespace().map(str::to_owned));
                Some(namespace.unwrap_or_else(|| panic!("{kind} {name} needs a namespace, as its parent has none")))
            }
            Some(_) => None,
            None => namespace,
        };
        Key { group, kind, namespace, name }
    }

    pub fn show(&self, key: &Key) -> String {
        match key.namespace.as_deref().filter(|namespace| Some(*namespace) != self.namespace()) {
            Some(namespace) => format!("{}/{namespace}/{}", key.kind, key.name),
            None => format!("{}/{}", key.kind, key.name),
        }
    }

    pub fn show_all<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Vec<String> {
        let mut names: Vec<_> = keys.into_iter().map(|key| self.show(key)).collect();
        names.sort();
        names
    }

    /// A body as the server would store it: in its namespace, without nulls or `stringData`.
    pub fn normalise(&self, body: Value) -> (Key, Value) {
        let key = self.key(&kind::reference_to(&body));
        assert!(body["apiVersion"].is_string(), "{} needs an `apiVersion`", self.show(&key));
        let mut object = Value::Null;
        apply::merge(&mut object, body);
        apply::merge(&mut object, json!({"metadata": {"namespace": key.namespace}}));
        if key.group.is_empty() && key.kind == "Secret" {
            for (name, text) in object["stringData"].as_object().cloned().unwrap_or_default() {
                object["data"][name] = parse::to_value(ByteString(text.as_str().unwrap_or_default().into()));
            }
            apply::merge(&mut object, json!({"stringData": null}));
        }
        (key, object)
    }

    pub fn check_owned(&self, group: &str, kind: &str) {
        let owned = self.manifest.owns.iter().any(|owned| is(owned, group, kind));
        assert!(owned, "the host would refuse a child of kind {kind}: add `.owns::<{kind}>()` to the manifest");
    }

    /// What the host's cache would hold of a kind: others' objects and the plugin's own.
    fn readable(&self, group: &str, kind: &str) -> BTreeMap<&Key, &Value> {
        let read = self.manifest.reads.iter().find(|(read, _)| is(read, group, kind));
        let only: &Selectors = match read {
            Some((_, only)) => only,
            None => panic!("the host would refuse to read a {kind}: add `.reads::<{kind}>()` to the manifest"),
        };
        let all = self.objects.iter().chain(self.children.iter().map(|(key, child)| (key, &child.live)));
        all.filter(|(key, object)| key.group == group && key.kind == kind && select::matches(only, object)).collect()
    }
}

fn is(declared: &host::Kind, group: &str, kind: &str) -> bool {
    declared.group == group && declared.name == kind
}

/// The part of an object that a plugin sets.
pub(super) fn content(object: &Value) -> Value {
    let mut content = object.clone();
    let metadata = json!({"uid": null, "generation": null, "resourceVersion": null, "creationTimestamp": null});
    apply::merge(&mut content, json!({"status": null, "metadata": metadata}));
    content
}

impl Source for Store {
    fn get(&self, object: &Reference) -> Option<String> {
        self.readable(&object.group, &object.kind).get(&self.key(object)).map(ToString::to_string)
    }

    fn list(&self, group: &str, kind: &str, namespace: Option<&str>, labels: &str) -> Vec<String> {
        let is_within = |key: &Key| namespace.is_none() || key.namespace.as_deref() == namespace;
        let all = self.readable(group, kind).into_iter();
        all.filter(|(key, it)| is_within(key) && select::has_labels(labels, it)).map(|(_, it)| it.to_string()).collect()
    }

    fn child(&self, child: &Reference) -> Option<String> {
        self.check_owned(&child.group, &child.kind);
        self.children.get(&self.key(child)).map(|child| child.live.to_string())
    }

    fn child_status(&self, child: &Reference) -> Option<String> {
        self.check_owned(&child.group, &child.kind);
        let status = &self.children.get(&self.key(child))?.live["status"];
        (!status.is_null()).then(|| status.to_string())
    }

    fn children(&self, group: &str, kind: &str) -> Vec<String> {
        self.check_owned(group, kind);
        let of_kind = self.children.iter().filter(|(key, _)| key.group == group && key.kind == kind);
        of_kind.map(|(_, child)| child.live.to_string()).collect()
    }

    fn is_current(&self, body: &Value) -> bool {
        let (key, body) = self.normalise(body.clone());
        self.check_owned(&key.group, &key.kind);
        let child = self.children.get(&key).filter(|child| child.live["metadata"]["deletionTimestamp"].is_null());
        child.is_some_and(|child| child.applied == content(&body))
    }

    fn delivery_error(&self, endpoint: &str, path: &str) -> Option<String> {
        self.delivery_errors.get(&[endpoint.into(), path.into()]).cloned().flatten()
    }

    fn now(&self) -> u64 {
        self.now.as_millisecond().try_into().unwrap_or(0)
    }

    fn random(&self, length: u32) -> Vec<u8> {
        let seed = RandomState::new();
        (0..length).map(|index| seed.hash_one(index) as u8).collect()
    }
}
